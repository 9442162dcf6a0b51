package files

import "context"

// Linux clears a file's capabilities at any write, so even a file that is kept
// and rewritten loses them. SFTP does not show them.

const (
	programMagic = "\x7fELF"

	capabilitiesWarning = "%q was executable, and has lost any capabilities that setcap had given it"
)

// mayHaveCapabilities is for the file of which hidden tells.
func (hidden hiddenMetadata) mayHaveCapabilities(info *FileInfo) bool {
	return info.isExecutable() && !hidden.noCapabilities
}

// warnOfCapabilities is for a file that has been written to.
func (f *Files) warnOfCapabilities(l Location, hidden hiddenMetadata) {
	if hidden.mayHaveCapabilities(l.Info) {
		f.warn(capabilitiesWarning, l.Path)
	}
}

// checkNoProgram refuses to replace a compiled program, the kind of file on which
// capabilities take effect. One that cannot be read may be such a program.
func (c *client) checkNoProgram(ctx context.Context, l Location) error {
	const risk = "would lose any capabilities of this program, which cannot be checked here and which any write clears"
	h, err := c.open(l.Path, openRead, attrs{}).handle(ctx)
	if forbidden(err) {
		return errWouldLose(l.Path, risk)
	}
	if err != nil {
		return err
	}
	defer h.close()
	start, err := h.read(0, len(programMagic)).data(ctx, len(programMagic))
	if forbidden(err) || string(start) == programMagic {
		return errWouldLose(l.Path, risk)
	}
	return err
}
