package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"xops/policy/harm"
	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
	"xops/policy/readonly"
	"xops/policy/shell"
)

// An Effect is the most that a command is proven to do.
type Effect int

const (
	EffectChange   Effect = iota // nothing is proven
	EffectSecret                 // it only reads, but a secret or protected path, or an environment
	EffectProbe                  // it only reads, and asks named hosts a question
	EffectRootRead               // it only reads, by sudo
	EffectRead                   // it changes nothing, sends nothing and names no secret
)

func (e Effect) String() string {
	switch e {
	case EffectSecret:
		return "secret"
	case EffectProbe:
		return "probe"
	case EffectRootRead:
		return "root_read"
	case EffectRead:
		return "read"
	}
	return "change"
}

// A Verdict is all that the text of a command tells, on whichever node it runs.
type Verdict struct {
	Rating Rating
	Effect Effect
	// CheckedOnNode says that Effect holds only if the guards of its Script pass.
	CheckedOnNode bool
	AsRoot        bool     // it is proven, and runs something by sudo; a probe may too
	Probes        []string // the hosts that it asks, each once
	// Unproven is set for EffectChange and EffectSecret.
	Unproven Unproven

	command Command
	proof   *readonly.Proof // nil unless the effect may spare an approval
	// allowable is set if the command is a plain one, piped into proven reads.
	allowable *allowable
}

// Unproven is the part of a command that keeps it from being a read.
type Unproven struct {
	Text  string // Command.Text[Start:End]; empty if no one part is the cause
	Start int
	End   int

	Why     string // one line, fit to print
	Instead string // what would pass, if that is known
}

// Judge rates c and proves its effect.
func (r *Rules) Judge(c Command) Verdict {
	v := Verdict{command: c}
	proof, err := r.prove(c, false)
	if err == nil {
		v.takeProof(proof, r.findSecret(proof))
	} else {
		v.Unproven = unprovenPart(c.Text, err)
		v.allowable = r.allowablePipeline(c)
	}
	v.Rating = r.rateProven(v)
	for _, syntax := range c.syntaxes() {
		v.Rating = v.Rating.Max(r.findHarm(c, syntax))
	}
	if v.proof != nil && len(r.BlockedPatterns) > 0 {
		// The search does not follow variables, so c=logs; docker $c would get past a pattern.
		spelled := Command{Text: strings.Join(proof.Commands, "\n"), Sudo: c.Sudo}
		v.Rating = v.Rating.Max(r.findHarm(spelled, harm.POSIX))
	}
	if v.Rating.Risk >= Dangerous && v.proof != nil {
		return Verdict{Rating: v.Rating, Unproven: Unproven{Why: v.Rating.Reason}, command: c}
	}
	if c.Dialect == dialectFish && v.Rating.Risk == Moderate {
		v.Rating.Reason += ` (execution {"interpreter":"sh"} has it read as POSIX text)`
	}
	return v
}

func (v *Verdict) takeProof(proof *readonly.Proof, secret error) {
	v.AsRoot = v.command.Sudo || proof.AsRoot
	v.Probes = slices.Compact(slices.Sorted(slices.Values(proof.Probes)))
	switch {
	case secret != nil:
		v.Effect = EffectSecret
		v.Unproven = unprovenPart(v.command.Text, secret)
		return
	case len(v.Probes) > 0:
		v.Effect = EffectProbe
	case v.AsRoot:
		v.Effect = EffectRootRead
	default:
		v.Effect = EffectRead
	}
	v.proof = proof
	v.CheckedOnNode = proof.Guarded
}

// Failed returns the verdict on the command once a check on the node has failed.
func (v Verdict) Failed(failure error) Verdict {
	failed := Verdict{
		Rating:   Rating{Risk: Moderate, Reason: failure.Error()},
		Unproven: Unproven{Why: failure.Error()},
		command:  v.command,
	}
	if _, is := errors.AsType[secretFound](failure); is {
		failed.Effect = EffectSecret
		failed.AsRoot = v.AsRoot
		failed.Probes = v.Probes
	}
	failed.Rating = failed.Rating.Max(v.Rating)
	return failed
}

func unprovenPart(text string, err error) Unproven {
	part := Unproven{Why: err.Error()}
	if placed, is := errors.AsType[*readonly.Error](err); is {
		part.End = min(placed.End, len(text))
		part.Start = min(placed.Start, part.End)
		part.Text = text[part.Start:part.End]
		part.Instead = placed.Instead
	}
	return part
}

// prove returns the proof that c changes nothing, if there is one that holds in its shell.
func (r *Rules) prove(c Command, firstIsAllowed bool) (*readonly.Proof, error) {
	switch {
	case c.Dialect != dialectPOSIX && c.Dialect != dialectCsh && c.Dialect != dialectFish:
		return nil, fmt.Errorf("only POSIX commands can be proven safe, and the dialect is %s", show.Text(c.Dialect))
	case !c.Vouched:
		return nil, errors.New("only the caller says that the interpreter is a POSIX shell; " +
			"leave out execution, or set it in the configuration")
	case c.Dialect == dialectFish && (strings.Contains(c.Text, `\`) || strings.Contains(c.Text, "**")),
		c.Dialect == dialectCsh && strings.ContainsAny(c.Text, `\!`):
		return nil, fmt.Errorf("%s would read it otherwise than sh", c.Dialect)
	case c.Sudo && c.Stdin != "":
		return nil, errors.New("with sudo, stdin may come through a terminal, where a pager would obey it; " +
			"pipe the text in from printf")
	}
	proof, err := readonly.Prove(readonly.Command{
		Text:           c.Text,
		Cwd:            c.Cwd,
		HasInput:       c.Stdin != "",
		MayBeBSD:       c.BSD || !c.Probed,
		HidesNames:     len(r.ProtectedPaths) > 0,
		Exclusions:     r.Exclusions,
		FirstIsAllowed: firstIsAllowed,
	})
	if err != nil {
		return nil, err
	}
	if c.Interpreter == "server" && c.Dialect != dialectPOSIX && !c.runsAsWritten(proof) {
		return nil, errors.New("it needs sh for its checks, and the interpreter is server")
	}
	return proof, nil
}

// checkPlain returns nil if the text of c has only plain words, which its own shell reads as sh does.
func (c Command) checkPlain() error {
	if c.Dialect != dialectPOSIX && c.Dialect != dialectCsh {
		return fmt.Errorf("only POSIX commands can be proven safe, and the dialect is %s", show.Text(c.Dialect))
	}
	steps, err := shell.Parse(c.Text)
	if err != nil {
		return err
	}
	if c.Dialect == dialectCsh && slices.ContainsFunc(steps, func(step shell.Step) bool { return step.Redirects }) {
		return errors.New("csh has no 2> redirection, and would write a file or pass on the 2; leave it out")
	}
	return nil
}

// runsAsWritten reports whether the caller's own text is as good as the script of proof.
func (c Command) runsAsWritten(proof *readonly.Proof) bool {
	return proof.Basic && !proof.Guarded && !proof.Rewritten && len(proof.Probes) == 0 && c.checkPlain() == nil
}

// rateProven gives Safe to the plainest reads, and Moderate to all else.
func (r *Rules) rateProven(v Verdict) Rating {
	switch {
	case v.command.Sudo:
		return rated(Moderate, "it runs with sudo")
	case v.proof == nil:
		return Rating{Risk: Moderate, Reason: v.Unproven.Why}
	case v.Effect == EffectProbe:
		return rated(Moderate, "it asks another host a question")
	case v.Effect == EffectRootRead:
		return rated(Moderate, "it runs with sudo")
	}
	if err := v.command.checkPlain(); err != nil {
		return Rating{Risk: Moderate, Reason: "it only reads, but " + err.Error()}
	}
	if !v.proof.Basic {
		return rated(Moderate, "it only reads, but in a form that is never rated safe")
	}
	for _, use := range v.proof.Uses {
		if err := r.checkByText(use); err != nil {
			return Rating{Risk: Moderate, Reason: err.Error()}
		}
	}
	return Rating{Risk: Safe, Reason: "only reads, and names no secret"}
}

// accessByText is what a use may show if no guard looks at it.
var accessByText = map[readonly.Reach]Access{
	readonly.Content:      Read,
	readonly.ContentBelow: ReadTree,
	readonly.Walked:       ReadTree,
	readonly.NoDirectory:  ReadTree,
	readonly.Names:        List,
	readonly.NamesBelow:   ListTree,
}

// checkByText returns nil if the text alone shows that a path is neither secret nor protected.
func (r *Rules) checkByText(use readonly.Use) error {
	name := pathname.InDir(use.Dir, use.Path)
	access := accessByText[use.Reach]
	if use.Reach == readonly.NoDirectory && use.LooksLikeFile && !use.Elsewhere {
		access = Read
	}
	if rating := r.RatePath(access, name); rating.Risk != Safe {
		return errors.New(rating.Reason)
	}
	placeMatters := access == Read || len(r.ProtectedPaths) > 0
	if placeMatters && pathname.Climbs(name) {
		return fmt.Errorf("a link could make the .. in %s lead anywhere; give the direct path", show.Text(name))
	}
	return nil
}

// findSecret returns an error if the text shows that a proven command reads a secret.
func (r *Rules) findSecret(proof *readonly.Proof) error {
	if proof.Secret != nil {
		return proof.Secret
	}
	for _, use := range proof.Uses {
		var err error
		if use.Elsewhere {
			err = r.checkByText(use)
		} else if !use.IfCdFails { // that is left to its guard
			err = r.checkGuarded(use.Reach, likelyMatch(use))
		}
		if err != nil {
			return &readonly.Error{Span: use.Span, Problem: err.Error()}
		}
	}
	return nil
}

// likelyMatch returns the path of use, or a secret file that it matches as a
// glob on most nodes. That only saves sending what its guard would refuse.
func likelyMatch(use readonly.Use) string {
	name := pathname.InDir(use.Dir, use.Path)
	if use.Reach != readonly.Content {
		return name
	}
	for _, secret := range usualSecrets {
		if pathname.Match(name, secret) {
			return secret
		}
	}
	return name
}

// checkGuarded returns nil if a path that a guard looks at is neither secret nor protected.
func (r *Rules) checkGuarded(reach readonly.Reach, name string) error {
	access := accessByText[reach]
	if reach == readonly.Walked || reach == readonly.NoDirectory {
		access = Read
	}
	if rating := r.rateRead(access, name); rating.Risk != Safe {
		return secretFound(rating.Reason)
	}
	return nil
}

// A secretFound is why a command that only reads may not run unasked.
type secretFound string

func (s secretFound) Error() string { return string(s) }
