package harm

import (
	"slices"
	"strings"

	"xops/policy/internal/pathname"
)

const (
	// findValued are the parts of find's expression that take the next word,
	// whatever that looks like. So do -newer and its variants.
	findValued = "-name -iname -path -ipath -wholename -iwholename -lname -ilname -regex -iregex -regextype " +
		"-type -xtype -fstype -size -perm -user -group -uid -gid -links -inum -samefile -context " +
		"-atime -ctime -mtime -amin -cmin -mmin -anewer -cnewer -used -mindepth -maxdepth -printf"
	// findUnselective are the parts after which find still acts on a whole tree.
	findUnselective = "-xdev -mount -depth -mindepth -maxdepth -type -print"
)

// find treats -delete and -exec as acting on each starting point itself,
// unless a test narrows them to files below it.
func (s *search) find(args []string) {
	for len(args) > 0 && oneOf(args[0], "-H -L -P") {
		args = args[1:]
	}
	start := slices.IndexFunc(args, startsFindExpression)
	if start < 0 {
		return
	}
	targets := args[:start]
	if len(targets) == 0 {
		targets = []string{"."}
	}
	narrowed := false
	for rest := args[start:]; len(rest) > 0 && s.workLeft >= 0; {
		part := rest[0]
		rest = rest[1:]
		switch {
		case part == "-delete":
			s.raise(found(Dangerous, "find deletes every file that it matches"))
			s.run(slices.Concat([]string{"rm", "-r"}, targets), "")
		case oneOf(part, "-exec -execdir -ok -okdir"):
			rest = s.findExec(rest, targets)
		case oneOf(part, "-fprint -fprint0 -fprintf -fls") && len(rest) > 0:
			s.write(WriteFile, rest[0])
			rest = rest[1:]
		case !narrowed && strings.HasPrefix(part, "-") && !oneOf(part, findUnselective):
			targets = filesBelow(targets)
			narrowed = true
		}
		takesValue := oneOf(part, findValued) || strings.HasPrefix(part, "-newer") || part == "-fprintf"
		if takesValue && len(rest) > 0 {
			rest = rest[1:]
		}
	}
}

func startsFindExpression(arg string) bool {
	return strings.HasPrefix(arg, "-") || arg == "(" || arg == "!"
}

// filesBelow returns a stand-in for some file in each of dirs.
func filesBelow(dirs []string) []string {
	var files []string
	for _, dir := range dirs {
		files = append(files, pathname.InDir(dir, "{}"))
	}
	return files
}

// findExec searches the command that starts args, with targets in place of
// {}, and returns the arguments after its ; or +.
func (s *search) findExec(args, targets []string) (rest []string) {
	var command []string
	for i, arg := range args {
		if arg == ";" || arg == "+" {
			rest = args[i+1:]
			break
		}
		if arg == "{}" && s.spend(len(targets)) {
			command = append(command, targets...)
		} else {
			command = append(command, arg)
		}
	}
	if len(command) > 0 && oneOf(programName(command[0], POSIX), "rm unlink chmod chown") {
		command = slices.Insert(command, 1, "-R") // find does the recursion
	}
	s.run(command, "")
	return rest
}
