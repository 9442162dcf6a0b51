package readonly

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"xops/policy/internal/show"
)

// A query is a row of the read-only table: what may follow a program's name.
type query struct {
	// names are separated by commas. A name may go on with a subcommand.
	names string
	// options lists all that are allowed; abbreviations never are.
	//
	//	-abc    the flags -a, -b and -c, alone or clustered
	//	-nk=    -n and -k, each with a value, attached or in the next word
	//	--name  a long flag;  --name=  with a value;  --name?  with an optional =value
	//	-f<     with a value that names a file to read
	//	-#      a number, as in head -20
	//	'-noout a long option that has one dash
	options  string
	operands operands
}

// operands judges what is left after the options, and says which paths it names.
type operands func(a arguments) ([]use, error)

// arguments is a command line taken apart.
type arguments struct {
	raw      []string
	options  []string // each with its dashes, without its value
	values   []string
	attached []string // the values that share a word with a one-letter option
	operands []string
	late     []string // values after the first operand, numbers aside
}

func (a arguments) has(options ...string) bool {
	return slices.ContainsFunc(a.options, func(o string) bool { return slices.Contains(options, o) })
}

// maxQueryWords is the length of the longest name in the table.
const maxQueryWords = 3

var queriesByName = sync.OnceValue(func() map[string]query {
	index := map[string]query{}
	for _, q := range readOnlyTable {
		for name := range strings.SplitSeq(q.names, ", ") {
			index[name] = q
		}
	}
	return index
})

// option returns "" for a flag, or its mark: =, ? or <.
func (q query) option(name string) (mark string, ok bool) {
	for entry := range strings.FieldsSeq(q.options) {
		listed := strings.TrimRight(entry, "=?<")
		letters := listed[0] == '-' && listed[1] != '-'
		if strings.TrimPrefix(listed, "'") == name && !letters || letters && len(name) == 2 && strings.Contains(listed[1:], name[1:]) {
			return entry[len(listed):], true
		}
	}
	return "", false
}

func number(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

func (q query) check(words []string) ([]use, error) {
	a := arguments{raw: words}
	var uses []use
	for i := 0; i < len(words); i++ {
		word := words[i]
		if word == "--" {
			a.operands = append(a.operands, words[i+1:]...)
			break
		}
		if word == "-" || word[0] != '-' {
			a.operands = append(a.operands, word)
			continue
		}
		mark, value, attached, err := q.readOption(word, &a)
		if err != nil {
			return nil, err
		}
		if (mark == "=" || mark == "<") && !attached {
			// A value that looks like an option is one, to a version that takes no value here.
			if i++; i == len(words) || optionLike.MatchString(words[i]) && word != "--sort" {
				return nil, fmt.Errorf("%s lacks its value", show.Text(word))
			}
			if value = words[i]; a.operands != nil && !number(value) {
				a.late = append(a.late, value)
			}
		}
		if a.values = append(a.values, value); mark == "<" {
			uses = append(uses, use{Read, value})
		}
	}
	more, err := q.operands(a)
	return append(uses, more...), err
}

// readOption adds the options in word to a, and returns the mark and value of the last.
func (q query) readOption(word string, a *arguments) (mark, value string, attached bool, err error) {
	if _, ok := q.option("-#"); ok && number(word[1:]) {
		return "", "", false, nil
	}
	name, value, attached := strings.Cut(word, "=")
	if mark, ok := q.option(name); ok && len(name) > 2 && (mark != "" || !attached) {
		a.options = append(a.options, name)
		return mark, value, attached, nil
	}
	for i := 1; i < len(word); i++ {
		name = "-" + word[i:i+1]
		mark, ok := q.option(name)
		if !ok {
			return "", "", false, fmt.Errorf("%s is not among its read-only options", show.Text(word))
		}
		if !a.has(name) {
			a.options = append(a.options, name)
		}
		if value = word[i+1:]; mark != "" {
			a.attached = append(a.attached, value)
			return mark, value, value != "", nil
		}
	}
	return "", "", false, nil
}

var optionLike = regexp.MustCompile(`^-[^0-9]`)

func each(access Access, paths []string) []use {
	var uses []use
	for _, p := range paths {
		if p != "-" {
			uses = append(uses, use{access, p})
		}
	}
	return uses
}

// like allows operands that, joined by spaces, match pattern. They name no files.
func like(pattern string) operands {
	re := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^(?:" + pattern + ")$") })
	return func(a arguments) ([]use, error) {
		if all := strings.Join(a.operands, " "); !re().MatchString(all) {
			return nil, fmt.Errorf("the operands %s are not a read-only form", show.Text(all))
		}
		return nil, nil
	}
}

var (
	none    = like(``)
	anyText = like(`.*`)
	numbers = like(`[0-9. ]*`)
	idents  = like(`( ?\w[\w.:@+-]*)*`) // users, units, packages: never a path or an assignment
	oneWord = like(`(\w[\w.:@-]*)?`)
	// When root asks about a device that does not exist, Linux loads the module of that name.
	netDevice = like(`|lo|(eth|en[opsx]|em|wl|br|bond|veth|docker|virbr|tun|tap|wg|vlan|ib)[a-f-]*(an|p)?[0-9][\w.:-]*`)
)

// names are paths whose metadata is shown.
func names(a arguments) ([]use, error) { return each(List, a.operands), nil }

// trees are directories whose names are walked.
func trees(a arguments) ([]use, error) { return each(ListTree, orHere(a.operands)), nil }

// files are read. Outside GNU, options end at the first operand, so whatever follows may be a file.
func files(a arguments) ([]use, error) { return each(Read, slices.Concat(a.operands, a.late)), nil }

// oneFile is for programs that write to their second operand.
func oneFile(a arguments) ([]use, error) {
	if len(a.operands) > 1 || a.operands != nil && slices.Index(a.raw, a.operands[0]) != len(a.raw)-1 {
		return nil, errors.New("it would write to what follows the first file")
	}
	return files(a)
}

func orHere(paths []string) []string {
	if len(paths) == 0 {
		return []string{"."}
	}
	return paths
}

// needs allows a program only in the mode that one of options selects.
func needs(options string, then operands) operands {
	return func(a arguments) ([]use, error) {
		if !a.has(strings.Fields(options)...) {
			return nil, fmt.Errorf("it is read-only only with one of: %s", options)
		}
		return then(a)
	}
}

// refuse rules out words that match pattern, where a program parses them its own way.
func refuse(pattern, why string, then operands) operands {
	re := regexp.MustCompile(pattern)
	return func(a arguments) ([]use, error) {
		if i := slices.IndexFunc(a.raw, re.MatchString); i >= 0 {
			return nil, fmt.Errorf("%s: %s", show.Text(a.raw[i]), why)
		}
		return then(a)
	}
}

// ownParser is for programs that do without getopt. They may read the letters
// after an option as more options or a longer name, and take the next word as
// its value: xxd -cols -l a b writes b.
func ownParser(then operands) operands {
	return func(a arguments) ([]use, error) {
		if i := slices.IndexFunc(a.attached, func(v string) bool { return v != "" && !number(v) }); i >= 0 {
			return nil, fmt.Errorf("put a space between the option and %s", show.Text(a.attached[i]))
		}
		return then(a)
	}
}

// directory is absolute, since CDPATH decides where any other leads.
func directory(a arguments) ([]use, error) {
	if len(a.raw) != 1 || a.raw[0][0] != '/' {
		return nil, errors.New("give one absolute path")
	}
	return names(a)
}

func lsOperands(a arguments) ([]use, error) {
	if a.has("-R", "--recursive") {
		return trees(a)
	}
	return names(a)
}

// testOperands allows one test of a file; zsh evaluates other operands as arithmetic.
func testOperands(a arguments) ([]use, error) {
	if len(a.raw) != 2 || len(a.raw[0]) != 2 || len(a.operands) != 1 {
		return nil, errors.New("give one test of one file")
	}
	return names(a)
}

func grepOperands(a arguments) ([]use, error) {
	if !a.has("-e", "-f", "--regexp", "--file") && a.operands != nil {
		a.operands = a.operands[1:]
	}
	if a.has("-r", "-R", "--recursive") {
		uses, err := files(a)
		return append(uses, each(ReadTree, slices.Concat(orHere(a.operands), a.late))...), err
	}
	return files(a)
}

var jqPath = like(`(\.\w*)+|keys|length`)

// jqOperands allows a filter that only selects: env, for one, would print the environment.
func jqOperands(a arguments) ([]use, error) {
	n := min(1, len(a.operands))
	if _, err := jqPath(arguments{operands: a.operands[:n]}); err != nil {
		return nil, err
	}
	a.operands = a.operands[n:]
	return files(a)
}

var fileLike = regexp.MustCompile(`(\w\.(conf|cfg|cnf|ini|txt|log|json|ya?ml|toml|xml|csv|md|html|sh|py|php|rb|go|ts|css|c|h|sql|tf|repo|rules|crt|out|list|service|properties)|_config|^/etc/(hosts|fstab|passwd|group|crontab))$`)

// diffOperands guards against two directories, of which diff prints the files that differ.
func diffOperands(a arguments) ([]use, error) {
	if len(a.operands) != 2 {
		return nil, errors.New("give two files")
	}
	uses, _ := files(a)
	for i, file := range a.operands {
		if fileLike.MatchString(file) {
			// If the other is a directory, diff reads the file of this name in it.
			return append(uses, use{Read, a.operands[1-i] + "/" + path.Base(file)}), nil
		}
	}
	if a.has("-q", "--brief") {
		return uses, nil
	}
	return each(ReadTree, a.operands), nil
}

var (
	psBSD = like(`([auxwfjlrhcmHST]+( |$))*([auxwf]*[ok] [^ ]+)?`)
	// psEvery matches the lines with -e that parse as System V options.
	psEvery = regexp.MustCompile(`^(( -[eAwfFlj]+)*( -[eAwfFlj]*[LT][eAwfFlj]*| -[eAwfFlj]*H[eAwfFlj]*| --forest)?( -w+)?| -ely|( -[eAw]+)*( -[eAw]*[LTH]?o [^ ]+)( -o [^ ]+| -w+)*)$`)
	psDashE = regexp.MustCompile(`^-[a-zA-Z]*e`)
	psExtra = regexp.MustCompile(` --(sort[ =][^ ]+|no-headers?)`)
	psFlags = regexp.MustCompile(`^[acefghjlmnrsuvwxHLMSTVXZ]*e[acefghjlmnrsuvwxHLMSTVXZ]*([0-9]*|[kopqtOU].*)$`)
)

// psOperands keeps out the BSD flag e, which prints environments. When a line
// fails to parse, as for an unknown user or clashing formats, procps reads it
// again as BSD flags: then -e, or a user named axe, turns into that flag.
func psOperands(a arguments) ([]use, error) {
	line := " " + strings.Join(a.raw, " ")
	risky := a.has("-e") && !psEvery.MatchString(psExtra.ReplaceAllString(line, ""))
	if risky || strings.Contains(strings.ToLower(line), "env") || a.has("-u", "-C", "-G", "-g") && slices.ContainsFunc(a.values, psFlags.MatchString) {
		return nil, errors.New("these options may print process environments")
	}
	return psBSD(a)
}

var kubeKinds = like(`((pods?|po|nodes?|no|services?|svc|deployments?|deploy|namespaces?|ns|events?|ingress(es)?|ing|endpoints|jobs?|cronjobs?|daemonsets?|ds|statefulsets?|sts|replicasets?|rs|pvc?|hpa|all),?)+( \w[\w.-]*)*`)

// kubeOperands allows tables of workloads; their full text holds environments.
func kubeOperands(a arguments) ([]use, error) {
	line := strings.NewReplacer(" -o wide ", " ", " -owide ", " ", " -o name ", " ").Replace(" " + strings.Join(a.raw, " ") + " ")
	if kubeOutput.MatchString(line) {
		return nil, errors.New("only -o wide and -o name keep environments out")
	}
	return kubeKinds(a)
}

var kubeOutput = regexp.MustCompile(` -A*o`)

// Names lists the table.
func Names() []string { return slices.Sorted(maps.Keys(queriesByName())) }
