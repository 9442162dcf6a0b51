package readonly

import (
	"errors"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/shell"
)

// A Command is text for a POSIX shell, and where it would run.
type Command struct {
	Text     string
	Cwd      string // empty for the login directory
	HasInput bool
	MayBeBSD bool // the node is not known to run another system

	// HidesNames says that there are directories whose names no glob may show.
	HidesNames bool
	// Exclusions gives what a recursive read must leave out.
	Exclusions func() Exclusions
	// FirstIsAllowed takes the first program on trust: the operator allows it.
	// The rest gets no guards, since a failed one would have it run twice.
	FirstIsAllowed bool
}

// Exclusions are the secret and protected paths as globs, for a walk that runs
// on a node. Match them without regard to case, and with a * that also stands for slashes.
type Exclusions struct {
	Names []string // of files
	Dirs  []string // names of directories
	Paths []string // whole paths, with all below them
	// State is where any file but a log counts as secret, though no list names
	// it. A walk that starts there was rated for that; a link that leads there was not.
	State []string
	// Protected are those of Paths that come from protected_paths: not even the names below them may be shown.
	Protected []string
}

// A Proof says that a command changes nothing if it is sent as [Proof.Script].
type Proof struct {
	// Uses are the paths that the text tells. The caller must judge them, and
	// those that the guards report.
	Uses []Use
	// Commands are the simple commands that run, with what is known put in for variables and braces.
	Commands []string
	Probes   []string // the hosts that it asks a question
	Secret   *Error   // the first part that shows a secret which no path tells of
	AsRoot   bool     // it has a typed sudo

	Basic     bool // it has only simple commands, in forms that may be rated safe
	Guarded   bool // the script has guards
	Rewritten bool // the script runs a program with other words than the text does

	script        script
	learns        bool // a guard sends content
	guardedInside bool // a script inside the command has guards
}

// A Reach is what a program does with a word: for a path, how much of it is shown.
type Reach int

const (
	Content      Reach = iota // the content of one file
	ContentBelow              // the content of every file below it
	Names                     // its metadata, and the names in it
	NamesBelow                // the names and metadata of everything below it
	// Walked is ContentBelow for a program that is made to leave out the Exclusions.
	Walked
	// NoDirectory is Content for a program that would read all in a directory. The guard refuses one.
	NoDirectory

	// The rest are for computed words that are no paths.

	Text       // one word that is no option
	Identifier // a user, unit or package: letters, digits and _.:@+-
	Number     // one integer
	Anything   // any words at all, as for echo
)

func (r Reach) isPath() bool { return r < Text }

// A Use is a word of a command, and what its program does with it.
type Use struct {
	Reach Reach
	Path  string // as the command spells it
	// Without has characters that a computed word must not hold, such as the : that makes tar call a host.
	Without string
	// LooksLikeFile lets a NoDirectory be rated safe: directories seldom have such a name.
	LooksLikeFile bool

	// The proof fills in the rest.

	Dir       string     // where a relative Path starts; empty for the login directory
	IfCdFails bool       // it starts in Dir only if a cd has had no effect
	Elsewhere bool       // it is a path in a container or guest, where no guard looks
	Span      shell.Span // the command that uses it

	suffix string // what the program adds to the name if there is no such file
	single bool   // a computed word must come to exactly one
	by     string // sudo or doas, if the program runs by one
	output output // that of the program
}

// An Error says which part of a command stands in the way.
type Error struct {
	shell.Span
	Problem string
	Instead string // what would pass in its place, if that is known
}

func (e *Error) Error() string { return e.Problem }

// instead adds to a rule's error the form that would pass.
func instead(err error, form string) error {
	return &Error{Problem: err.Error(), Instead: form}
}

// errorAt says that err is about the part at span.
func errorAt(span shell.Span, err error) *Error {
	placed := &Error{Span: span, Problem: err.Error()}
	if inner, is := errors.AsType[*Error](err); is {
		placed.Instead = inner.Instead
	}
	return placed
}

// Prove returns the proof that c changes nothing, or else an *Error.
func Prove(c Command) (*Proof, error) {
	whole := shell.Span{End: len(c.Text)}
	if len(c.Cwd) > pathname.MaxBytes || c.Cwd != "" && !strings.HasPrefix(c.Cwd, "/") {
		return nil, errorAt(whole, errors.New("cwd is not an absolute path"))
	}
	found := &findings{Proof: Proof{Basic: true}, command: c, dirs: newDirectories(c.Cwd)}
	p := newProver(found, c.Text)
	at := position{hasInput: c.HasInput, certain: true}
	if c.FirstIsAllowed {
		p.unguardable = "what follows an allowed command can name no file and recode nothing"
		p.afterAllowed = true
	}
	if c.Cwd != "" {
		p.Uses = append(p.Uses, Use{Reach: Names, Path: c.Cwd, Span: whole})
		p.first = append(p.first, checkWorkingDirectory)
	}
	body, _, err := p.script(at)
	if err != nil {
		return nil, err
	}
	if len(body.body) > maxScriptBytes {
		return nil, errorAt(whole, errTooLong)
	}
	found.Proof.script = body
	found.Guarded = body.guarded || found.guardedInside
	return &found.Proof, nil
}
