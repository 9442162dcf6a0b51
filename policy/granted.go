package policy

import (
	"slices"
	"strings"

	"xops/policy/internal/pathname"
)

// These are the questions that deciding on a grant asks of a command.

// Sparing returns the rules for node, changed so that proven reads run unasked:
// also those as root if asRoot is set, and probes of these globs of hosts. What
// they spare is to be sent as their Script, with its checks on the node.
func (r *Rules) Sparing(node string, asRoot bool, probeTargets []string) *Rules {
	own := r.forNode(node)
	own.Nodes = nil
	own.Threshold = Moderate
	own.ProvenReads = readsAllow
	own.ProbeTargets = probeTargets
	own.RootReads = readsAsk
	if asRoot {
		own.RootReads = readsAllow
	}
	return &own
}

// PlainWords returns the words of the command, if it is one that allowed_commands can cover.
func (v Verdict) PlainWords() (words []string, isPlain bool) { return v.command.plainWords() }

// IsPattern reports whether text can stand in allowed_commands.
func IsPattern(text string) bool { return validAllowedCommand(text) }

// PatternCovers reports whether the words of an allowed_commands pattern cover those of a command.
func (r *Rules) PatternCovers(pattern, words []string) bool {
	return slices.EqualFunc(pattern, words, r.coversWord)
}

// MayReadSecret reports whether a command is proven to read a secret, or is not
// proven and names a secret path. Of the latter it can only see the plain cases.
func (r *Rules) MayReadSecret(v Verdict) bool {
	if v.Effect != EffectChange {
		return v.Effect == EffectSecret
	}
	unquoted := strings.NewReplacer(`'`, "", `"`, "", `\`, "").Replace(v.command.Text + "\n" + v.command.Stdin)
	endsWord := func(c rune) bool { return c <= ' ' || strings.ContainsRune(";&|<>(){}`=,:@", c) }
	for word := range strings.FieldsFuncSeq(unquoted, endsWord) {
		name := pathname.InDir(v.command.Cwd, word)
		matchesUsual := slices.ContainsFunc(usualSecrets, func(secret string) bool { return pathname.Match(name, secret) })
		if matchesUsual || r.Secret(name) {
			return true
		}
	}
	return false
}
