package readonly

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"xops/internal/base/shellquote"
	"xops/policy/internal/show"
	"xops/policy/shell"
)

const checkWorkingDirectory = "xops_paths n ."

// guards are shell commands that run around a proven one.
type guards struct {
	before []string
	after  string // if it has succeeded
}

// surround replaces command by a group with its guards.
func (p *prover) surround(command *shell.Command, g guards) error {
	if len(g.before) == 0 && g.after == "" {
		return nil
	}
	if p.unguardable != "" {
		return errors.New(p.unguardable)
	}
	p.guarded = true
	text := strings.Join(append(g.before, command.String()), "; ")
	if g.after != "" {
		text += " && " + g.after
	}
	command.Body = &shell.Verbatim{Text: "{ " + text + "; }"}
	command.Redirects = nil
	return nil
}

// tap returns the stage that shows the gateway what goes through a pipe.
func (p *prover) tap(how treatment) ([]*shell.Command, error) {
	if p.afterAllowed && how == learn {
		return nil, nil // the operator has chosen to show that command's output
	}
	if p.unguardable != "" {
		return nil, errors.New(p.unguardable)
	}
	p.guarded = true
	return []*shell.Command{{Body: &shell.Verbatim{Text: p.sender("xops_tap", how)}}}, nil
}

// showPrinted returns list with a guard that shows the gateway its output. Its output and status stay as they are.
func (p *prover) showPrinted(list shell.List) (shell.List, error) {
	if p.unguardable != "" {
		return nil, errors.New(p.unguardable)
	}
	p.guarded = true
	text := strings.Join([]string{
		"xops_printed=$( " + list.String() + " ) && :", // or a failure would end the shell under set -e
		"xops_code=$?",
		p.sender("xops_text", withhold) + ` "$xops_printed"`,
		`printf '%s\n' "$xops_printed"`,
		`exit "$xops_code"`,
	}, "; ")
	pipeline := &shell.Pipeline{Commands: []*shell.Command{{Body: &shell.Verbatim{Text: text}}}}
	return shell.List{{Pipelines: []*shell.Pipeline{pipeline}}}, nil
}

// sender starts a call of a function of learn.sh.
func (p *prover) sender(function string, how treatment) string {
	p.learns = true
	p.sites++
	return fmt.Sprintf("%s %d %c", function, p.sites, letterOfTreatment[how])
}

// checkedWords are a command's words, ready to send.
type checkedWords struct {
	guards []string
	words  string
	// collected says that the guards leave the words in "$@". So each is expanded
	// once, and the program gets the very words that were checked.
	collected bool
}

// guardWords notes the paths among uses for the caller to judge, and returns
// the guards for them and for the computed words of argv.
func (p *prover) guardWords(span shell.Span, argv []string, uses []Use, at position) (checkedWords, error) {
	claims := map[string][]Use{}
	var known []Use
	for _, use := range uses {
		use.Span = at.placeOf(span)
		if !isComputed(use.Path) {
			known = append(known, use)
			continue
		}
		word, found := p.lookUp(use.Path)
		if !found || use.Path != word.standIn && use.Reach != Text {
			return checkedWords{}, fmt.Errorf("%s is only part of a computed word", show.Text(use.Path))
		}
		claims[word.standIn] = append(claims[word.standIn], use)
	}
	knownGuards, err := p.guardKnownPaths(known, at)
	if err != nil {
		return checkedWords{}, err
	}

	var result checkedWords
	var pending []string // words that are not yet in "$@"
	var usesStatus bool
	for _, arg := range argv {
		if !isComputed(arg) {
			pending = append(pending, quote(arg))
			continue
		}
		word, _ := p.lookUp(arg)
		if word.standIn != arg || len(claims[arg]) == 0 {
			return checkedWords{}, fmt.Errorf("%s is known only on the node, and cannot stand there", show.Text(arg))
		}
		usesStatus = usesStatus || word.isStatus
		checks, err := p.checksOf(word, claims[arg], at)
		if err != nil {
			return checkedWords{}, err
		}
		if len(checks) == 0 {
			pending = append(pending, word.script)
			continue
		}
		result.collect(pending, word, checks)
		pending = nil
	}
	if result.collected {
		pending = slices.Insert(pending, 0, `"$@"`)
	}
	result.words = strings.Join(pending, " ")
	result.guards = append(result.guards, knownGuards...)
	if usesStatus && len(result.guards) > 0 {
		return checkedWords{}, errors.New("a check would change $?; put it in a variable first")
	}
	return result, nil
}

// collect adds the pending words and word to "$@", and checks what word has come to.
func (c *checkedWords) collect(pending []string, word computedWord, checks []string) {
	if c.collected {
		pending = slices.Insert(pending, 0, `"$@"`)
	}
	start := "set -- " + strings.Join(pending, " ")
	before := `"$xops_count"`
	if word.script == allFed {
		// They are in "$@" already. No other word of their script is computed, so each pending word is one.
		before = strconv.Itoa(len(pending))
		c.guards = append(c.guards, start+" "+allFed)
	} else {
		c.guards = append(c.guards, start, "xops_count=$#", `set -- "$@" `+word.script)
	}
	c.guards = append(c.guards, "xops_on "+before+" "+quote(strings.Join(checks, "; "))+` "$@"`)
	c.collected = true
}

// checksOf returns what must hold of the words that word comes to, which are "$@".
func (p *prover) checksOf(word computedWord, claims []Use, at position) ([]string, error) {
	var checks []string
	if word.globs && !slices.ContainsFunc(claims, func(use Use) bool { return use.Reach.isPath() }) {
		// The names that it matches may be shown, though the program takes them for no paths.
		p.noteSamples(word, Use{Reach: Names, Span: claims[0].Span, Elsewhere: at.elsewhere})
		checks = append(checks, `xops_paths n "$@"`)
	}
	for _, use := range claims {
		if use.Reach == Anything || word.isOnlyStatus() && !use.Reach.isPath() {
			continue
		}
		if use.Reach.isPath() {
			p.noteSamples(word, use)
		}
		if use.Reach.isPath() && use.Elsewhere {
			if !at.elsewhere || !isGlobOfNames(word, use) {
				return nil, fmt.Errorf("%s cannot be checked in a container or guest", show.Text(word.source))
			}
			continue
		}
		if err := word.checkSamples(use); err != nil {
			return nil, err
		}
		checks = append(checks, wordChecks(word, use)...)
		checks = append(checks, p.pathChecks(use, at)...)
	}
	return checks, nil
}

// checkSamples returns an error if the text shows that the guards of w would refuse it.
func (w computedWord) checkSamples(use Use) error {
	for _, sample := range w.samples {
		fields := []string{sample}
		if w.splits {
			fields = strings.Fields(sample)
		}
		switch {
		case use.single && len(fields) > 1:
			return fmt.Errorf("%s may be several words, where one must stand", show.Text(w.source))
		case slices.ContainsFunc(fields, looksLikeOption) && !isDashed(w.standIn):
			return fmt.Errorf("%s may be %s, which would act as an option", show.Text(w.source), show.Text(sample))
		}
	}
	return nil
}

// isGlobOfNames reports whether word needs no guard: it yields no option, and no content is shown.
func isGlobOfNames(word computedWord, use Use) bool {
	showsNames := use.Reach == Names || use.Reach == NamesBelow
	return showsNames && !use.single && use.Without == "" && word.onlyGlob && strings.HasPrefix(word.standIn, "/")
}

func wordChecks(word computedWord, use Use) []string {
	var checks []string
	switch {
	case use.single:
		checks = append(checks, "[ $# = 1 ] || xops_refuse count")
	case use.Reach != Content && use.Reach != Names:
		// Without the operand, the program would turn to the working directory, or to everything.
		checks = append(checks, "[ $# != 0 ] || xops_refuse count")
	}
	switch {
	case use.Reach == Number:
		checks = append(checks, `xops_number "$@"`)
	case use.Reach == Identifier:
		checks = append(checks, `xops_identifiers "$@"`)
	case use.Reach != Text || knownStart(word.standIn) == "": // or the tables have seen how the one word starts
		checks = append(checks, `xops_operands "$@"`)
	}
	if use.Without != "" {
		checks = append(checks, "xops_without "+quote(use.Without)+` "$@"`)
	}
	return checks
}

// pathChecks returns the guards for the paths in "$@".
func (p *prover) pathChecks(use Use, at position) []string {
	if !use.Reach.isPath() {
		return nil
	}
	var checks []string
	if use.by != "" {
		checks = append(checks, "xops_by="+use.by)
	}
	checks = append(checks, fmt.Sprintf(`xops_paths %c "$@"`, letterOfReach[use.Reach]))
	if use.suffix != "" {
		checks = append(checks, `for xops_word; do [ -e "$xops_word" ] || xops_paths c "$xops_word"`+use.suffix+"; done")
	}
	if use.Reach == NoDirectory {
		checks = append(checks, `xops_no_directories "$@"`)
	}
	if how := use.treatment(); how != pass {
		checks = append(checks, "[ $# = 0 ] || "+p.sender("xops_files", how)+` "$@"`)
	}
	return checks
}

func (u Use) treatment() treatment {
	if u.Reach == Names || u.Reach == NamesBelow {
		return pass
	}
	return u.output.ofFiles()
}

func (p *prover) noteSamples(word computedWord, use Use) {
	for _, sample := range word.samples {
		use.Path = sample
		p.note(use)
	}
}

// maxUses bounds the paths that the caller must judge for one command.
const maxUses = 4096

var errTooManyUses = fmt.Errorf("it names more than %d paths", maxUses)

// note stops once there are too many, which then ends the proof.
func (p *prover) note(use Use) {
	if len(p.Uses) <= maxUses {
		p.Uses = append(p.Uses, p.dirs.place(use)...)
	}
}

// guardKnownPaths has one guard for each run of paths that are used alike.
func (p *prover) guardKnownPaths(uses []Use, at position) ([]string, error) {
	var guards []string
	var previous Use
	for _, use := range uses {
		if use.Path == nullDevice || use.Path == "/dev/stdin" {
			continue
		}
		p.note(use)
		if use.Elsewhere {
			if use.output != lines && use.output != whole && use.treatment() != pass {
				return nil, fmt.Errorf("it could show a secret of %s in a shape that no mask follows; "+
					"cat the file, and pipe that on", show.Text(use.Path))
			}
			continue
		}
		name := use.Path
		if strings.IndexAny(name, "-(),!") == 0 {
			name = "./" + name // or the find in learn.sh would take it for an expression
		}
		use.Path = ""
		if len(guards) == 0 || use != previous {
			guards = append(guards, "xops_on 0 "+quote(strings.Join(p.pathChecks(use, at), "; ")))
		}
		guards[len(guards)-1] += " " + quote(name)
		previous = use
	}
	return guards, nil
}

// quote makes text one literal word.
func quote(text string) string { return shellquote.Quote(text) }
