package files

import (
	"context"
	_ "embed"
	"path"
	"strings"
)

// hiddenMetadata is what a file has that SFTP does not show, and that a rename
// over it would lose. The zero value says that nothing is known.
type hiddenMetadata struct {
	seen bool   // everything was checked
	loss string // what the rename would do, such as "lose its ACL", or ""

	noCapabilities bool // it was seen to have none
}

//go:embed inspect.sh
var inspectScript string

// An inspection asks the node's shell for some files' hiddenMetadata, while their
// new content is being written.
type inspection struct {
	cancel  context.CancelFunc
	targets chan []inspectionTarget
	done    chan struct{}             // closed once found is set
	found   map[string]hiddenMetadata // by name
}

// An inspectionTarget is a file, and the temporary file that is to replace it.
type inspectionTarget struct{ name, temp string }

// beginInspection starts the shell. The caller must stop the inspection.
func (f *Files) beginInspection(ctx context.Context, c *client) *inspection {
	ctx, cancel := context.WithCancel(ctx)
	i := &inspection{cancel: cancel, targets: make(chan []inspectionTarget, 1), done: make(chan struct{})}
	go func() {
		i.found = i.run(ctx, f, c)
		close(i.done)
	}()
	return i
}

// stop ends the inspection, if there is one.
func (i *inspection) stop() {
	if i != nil {
		i.cancel()
	}
}

// examine names the files, once their temporary files exist, if there is an inspection.
func (i *inspection) examine(targets ...inspectionTarget) {
	if i != nil {
		i.targets <- targets
	}
}

func (i *inspection) wait(ctx context.Context, name string) hiddenMetadata {
	select {
	case <-i.done:
		return i.found[name]
	case <-ctx.Done():
		return hiddenMetadata{}
	}
}

func (i *inspection) run(ctx context.Context, f *Files, c *client) map[string]hiddenMetadata {
	sh := f.startShell(ctx, c)
	if sh == nil {
		return nil
	}
	defer sh.close()
	select {
	case targets := <-i.targets:
		return inspect(ctx, sh, targets)
	case <-ctx.Done():
		return nil
	}
}

func inspect(ctx context.Context, sh *shell, targets []inspectionTarget) map[string]hiddenMetadata {
	var inMounts []string
	for _, target := range targets {
		inMounts = append(inMounts, "/"+mountSpelling.Replace(path.Base(target.name))+" ")
	}
	args := append([]string{strings.Join(inMounts, "\n")}, pathsOf(targets)...)
	return judgeInspection(sh.run(ctx, inspectScript, args...), targets)
}

// pathsOf gives each file, and after it its temporary file.
func pathsOf(targets []inspectionTarget) (paths []string) {
	for _, target := range targets {
		paths = append(paths, target.name, target.temp)
	}
	return paths
}
