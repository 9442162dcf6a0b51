package harm

import (
	"slices"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
)

// splitOptions returns the operands in args, and the values of the options in
// valued. A short option may end a cluster, as in tar -czf.
func splitOptions(args []string, valued string) (operands, values []string) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		option, value, attached := strings.Cut(arg, "=")
		switch {
		case arg == "--":
			return append(operands, args[i+1:]...), values
		case len(arg) < 2 || arg[0] != '-':
			operands = append(operands, arg)
		case attached && listed(valued, option):
			values = append(values, value)
		case i+1 < len(args) && (listed(valued, arg) || arg[1] != '-' && listed(valued, "-"+arg[len(arg)-1:])):
			i++
			values = append(values, args[i])
		}
	}
	return operands, values
}

func operandsOf(args []string) []string {
	operands, _ := splitOptions(args, "")
	return operands
}

// findWrites rates the paths that the common file utilities change.
func (s *search) findWrites(name string, args []string) {
	has := func(term string) bool { return s.meets([]string{term}, args, "") }
	var targets []string
	access := Write
	switch name {
	case "tee", "sponge", "shred":
		targets, _ = splitOptions(args, "--random-source")
	case "dd", "dcfldd", "dc3dd":
		for _, arg := range args {
			if file, ok := strings.CutPrefix(arg, "of="); ok {
				targets = append(targets, file)
			}
		}
	case "curl", "sort":
		_, targets = splitOptions(args, "-o --output")
	case "wget":
		_, targets = splitOptions(args, "-O -P --output-document")
	case "unzip":
		_, targets = splitOptions(args, "-d")
	case "tar":
		if has("-x|--extract|^x*") {
			_, targets = splitOptions(args, "-C --directory")
		} else if has("-c|--create") {
			_, targets = splitOptions(args, "-f --file")
		}
	case "sed", "perl":
		if files, scripts := splitOptions(args, "-e -f --expression"); has("-i|--in-place") {
			if targets = files; scripts == nil && files != nil {
				targets = files[1:]
			}
		}
	case "ddrescue":
		targets = operandsOf(args)
		targets = targets[min(1, len(targets)):]
	case "rsync", "scp":
		targets, _ = splitOptions(args, "--exclude --include --exclude-from")
		if targets = targets[max(0, len(targets)-1):]; has("--del*") && !has("-n|--dry-run") {
			access = Remove
		}
	case "cp", "install", "ln", "mv":
		var sources []string
		if sources, targets = splitOptions(args, "-t --target-directory"); targets == nil && len(sources) > 1 {
			sources, targets = sources[:len(sources)-1], sources[len(sources)-1:]
		}
		for _, source := range sources {
			if name == "mv" {
				s.changeNode(WriteTree, source)
			}
		}
		if name == "mv" && slices.Contains(targets, "/dev/null") {
			s.raise(Rating{Dangerous, "replaces /dev/null"})
		}
	case "touch", "mkdir", "truncate", "rmdir", "unlink", "rm", "chmod", "chown", "chgrp", "chattr", "setfacl":
		valued := "--reference"
		switch {
		case name == "touch" || name == "truncate":
			valued += " -r"
		case name == "rm" && has("-r|-R|--recursive"):
			access = Remove
		case has("-R|--recursive"):
			access = WriteTree
		}
		nodes, _ := splitOptions(args, valued)
		for _, node := range nodes {
			s.changeNode(access, node)
		}
	}
	for _, target := range targets {
		s.write(access, target)
	}
}

// changeNode is write for programs that change a device's name or mode, not its content.
func (s *search) changeNode(access Access, name string) {
	if s.spend(len(s.cwd)) && pathname.IsDisk(pathname.InDir(s.cwd, name)) {
		s.raise(rated(Dangerous, "changes the device node %s", show.Text(name)))
	} else {
		s.write(access, name)
	}
}

func (s *search) write(access Access, name string) {
	if name != "" && s.spend(len(s.cwd)+s.rules.Paths) {
		s.raise(s.rules.Writes.RateWrite(access, pathname.InDir(s.cwd, name)))
	}
}
