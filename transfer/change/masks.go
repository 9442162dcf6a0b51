package change

import (
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/sshx/files/edit"
)

// Masks finds the secrets in one node's files.
type Masks interface {
	// Open searches a file. If near is not nil, only that far from it as a change
	// there can matter to a read.
	Open(name string, content []byte, near *edit.Span) MaskedFile
	// InText reports whether a caller's text holds a mask.
	InText(text string) bool
}

// A MaskedFile is the content of a file, and its secrets.
type MaskedFile interface {
	// Resolve returns a caller's text with the file's own values in the place of their masks.
	Resolve(callerText string) (string, error)
	// Hidden returns the places that a caller's text may match only as a whole.
	Hidden() []edit.Span
	// Show returns a part of the content, masked.
	Show(part edit.Span) string
	// UnmaskedBy returns, sorted, the masks that a read of changed would lack, where
	// changed is the content with callerText in the place of replaced.
	UnmaskedBy(replaced edit.Span, callerText string, changed func() []byte) []string
}

// maxNamedMasks is how many masks a form or an error names.
const maxNamedMasks = 8

// NameMasks lists masks for a person.
func NameMasks(masks []string) string {
	named := strings.Join(masks[:min(len(masks), maxNamedMasks)], ", ")
	if len(masks) > maxNamedMasks {
		named += fmt.Sprintf(" and %d more", len(masks)-maxNamedMasks)
	}
	return named
}

// checkAnnounced refuses to take off a mask that the approver was not told of.
func checkAnnounced(name string, unmasked []string, approved Preview) error {
	if len(unmasked) == 0 || slices.Equal(unmasked, approved.Unmasked) {
		return nil
	}
	return fault.New(fault.UnmasksSecret,
		"nothing was written: after this change a read of %q could show the value of %s, and no approver was told so; "+
			"keep each under a name that marks it as a secret, or read it with reveal and give the value itself",
		name, NameMasks(unmasked))
}
