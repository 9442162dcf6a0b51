package describe

import (
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/text"
	"xops/policy"
	"xops/policy/shell"
)

const (
	maxPhrases   = 8   // in one description; the rest are counted
	maxPartBytes = 200 // of the unproven part, in a refusal

	unjudgedText = "runs shell text that XOps cannot judge"
)

// Command says what c does, given the verdict on it.
func Command(rules *policy.Rules, c policy.Command, v policy.Verdict) string {
	if v.Effect != policy.EffectChange {
		return proven(v, account(c))
	}
	phrases := steps(rules, c)
	sentence := strings.Join(phrases[:min(len(phrases), maxPhrases)], "; ")
	if more := len(phrases) - maxPhrases; more > 0 {
		sentence += fmt.Sprintf("; and %d MORE STEPS that are not described", more)
	}
	switch {
	case c.Sudo && len(phrases) > 1:
		return sentence + "; all as " + account(c)
	case c.Sudo:
		return sentence + ", as " + account(c)
	}
	return sentence
}

// OnNodes adds to a description how many nodes it is about, if they are several.
func OnNodes(description string, nodes int) string {
	if nodes < 2 {
		return description
	}
	return fmt.Sprintf("%s, on %d nodes", description, nodes)
}

// account names who a command with sudo acts as. Its own text may go on to root.
func account(c policy.Command) string {
	c.Sudo = false
	switch {
	case c.RunAs == "":
		return "root"
	case c.AsRoot():
		return c.RunAs + " and through sudo"
	}
	return c.RunAs
}

func proven(v policy.Verdict, account string) string {
	var phrases []string
	if v.Effect == policy.EffectSecret {
		phrases = append(phrases, "reads a secret path or an environment")
	}
	if len(v.Probes) > 0 {
		phrases = append(phrases, "asks "+names(v.Probes)+" a question")
	}
	switch {
	case phrases == nil && v.AsRoot:
		return "reads as " + account
	case phrases == nil:
		return "only reads"
	case v.AsRoot:
		return strings.Join(phrases, " and ") + ", as " + account
	}
	return strings.Join(phrases, " and ")
}

// steps returns at least one phrase for a command that is not proven.
func steps(rules *policy.Rules, c policy.Command) []string {
	if c.Dialect != "posix" || !c.Vouched {
		return []string{unjudgedText}
	}
	list, err := shell.ParseScript(c.Text)
	if err != nil {
		return []string{unjudgedText}
	}
	w := walk{source: c.Text}
	w.proven = func(step string) (string, bool) {
		alone := c
		alone.Text = step
		alone.Sudo = false
		v := rules.Judge(alone)
		if v.Effect == policy.EffectRead {
			return "", true
		}
		return proven(v, "root"), v.Effect != policy.EffectChange
	}
	w.list(list)
	if len(w.phrases) == 0 { // each step alone would pass, and the whole does not
		return []string{unjudgedText}
	}
	return slices.Compact(w.phrases)
}

// Obstacle tells a caller why a command may not run unasked, and what would.
func Obstacle(v policy.Verdict) string {
	switch v.Effect {
	case policy.EffectRootRead:
		return "it reads as root, which needs approval here; try it without sudo"
	case policy.EffectProbe:
		return "it " + proven(v, "root") + ", which needs approval here"
	case policy.EffectRead:
		return v.Rating.Reason + ", and here only plain words run unasked"
	}
	return v.Unproven.Why + Advice(v)
}

// Advice follows the reason for a refusal. It points at the unproven part, and
// gives the form that would pass. It is empty if neither is known.
func Advice(v policy.Verdict) string {
	var advice string
	if v.Unproven.Text != "" {
		advice = "; the unproven part is `" + text.Visible(text.Clip(v.Unproven.Text, maxPartBytes)) + "`"
	}
	if v.Unproven.Instead != "" {
		advice += "; in its place, use " + v.Unproven.Instead
	}
	return advice
}
