package harm

import (
	"slices"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
)

// findWrites rates the paths that the common file utilities change.
func (s *search) findWrites(name string, args []string) {
	switch name {
	case "tee", "sponge", "shred":
		files, _ := splitOptions(args, "--random-source")
		s.write(WriteFile, files...)
	case "dd", "dcfldd", "dc3dd":
		for _, arg := range args {
			if file, ok := strings.CutPrefix(arg, "of="); ok {
				s.write(WriteFile, file)
			}
		}
	case "ddrescue":
		s.write(WriteFile, allButFirst(operandsOf(args))...)
	case "curl", "sort":
		s.write(WriteFile, valuesOf(args, "-o --output")...)
	case "wget":
		s.write(WriteFile, valuesOf(args, "-O -P --output-document")...)
	case "unzip":
		s.write(WriteFile, valuesOf(args, "-d")...)
	case "tar":
		s.tarWrites(args)
	case "sed", "perl":
		s.inPlaceWrites(args)
	case "rsync", "scp":
		s.remoteCopyWrites(args)
	case "cp", "install", "ln", "mv":
		s.copyWrites(name, args)
	case "touch", "mkdir", "truncate", "rmdir", "unlink", "rm", "chmod", "chown", "chgrp", "chattr", "setfacl":
		s.entryWrites(name, args)
	}
}

func (s *search) tarWrites(args []string) {
	if s.meets("-x|--extract|^x*", args, "") {
		s.write(WriteFile, valuesOf(args, "-C --directory")...)
	} else if s.meets("-c|--create", args, "") {
		s.write(WriteFile, valuesOf(args, "-f --file")...)
	}
}

func (s *search) inPlaceWrites(args []string) {
	if !s.meets("-i|--in-place", args, "") {
		return
	}
	files, scripts := splitOptions(args, "-e -f --expression")
	if len(scripts) == 0 {
		files = allButFirst(files) // the first operand is the script
	}
	s.write(WriteFile, files...)
}

func (s *search) remoteCopyWrites(args []string) {
	operands, _ := splitOptions(args, "--exclude --include --exclude-from")
	if len(operands) == 0 {
		return
	}
	change := WriteFile
	if s.meets("--del* !-n|--dry-run", args, "") {
		change = RemoveTree
	}
	s.write(change, operands[len(operands)-1])
}

func (s *search) copyWrites(name string, args []string) {
	sources, targets := splitOptions(args, "-t --target-directory")
	if last := len(sources) - 1; last > 0 && len(targets) == 0 {
		targets = sources[last:]
		sources = sources[:last]
	}
	if name == "mv" {
		s.changeEntries(WriteTree, sources)
		if slices.Contains(targets, "/dev/null") {
			s.raise(found(Dangerous, "replaces /dev/null"))
		}
	}
	s.write(WriteFile, targets...)
}

// entryWrites is for the programs that change every operand's name, mode or times.
func (s *search) entryWrites(name string, args []string) {
	valued := "--reference"
	change := WriteFile
	switch {
	case name == "touch" || name == "truncate":
		valued += " -r"
	case name == "rm" && s.meets("-r|-R|--recursive", args, ""):
		change = RemoveTree
	case s.meets("-R|--recursive", args, ""):
		change = WriteTree
	}
	entries, _ := splitOptions(args, valued)
	s.changeEntries(change, entries)
}

// changeEntries is write for programs that would change a device's name or mode, not its content.
func (s *search) changeEntries(change Change, names []string) {
	for _, name := range names {
		if !s.spend(len(s.cwd)) {
			return
		}
		if pathname.IsDisk(pathname.InDir(s.cwd, name)) {
			s.raise(found(Dangerous, "changes the device node %s", show.Text(name)))
		} else {
			s.write(change, name)
		}
	}
}

func (s *search) write(change Change, names ...string) {
	for _, name := range names {
		if name != "" && s.spend(len(s.cwd)+s.rules.WriteCost) {
			s.raise(s.rules.Writes.RateWrite(change, pathname.InDir(s.cwd, name)))
		}
	}
}

func allButFirst(words []string) []string {
	if len(words) == 0 {
		return nil
	}
	return words[1:]
}
