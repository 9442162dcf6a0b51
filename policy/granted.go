package policy

import (
	"slices"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/readonly"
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
// proven but shows signs of it. No search of text can see every way to do that.
func (r *Rules) MayReadSecret(v Verdict) bool {
	if v.Effect != EffectChange {
		return v.Effect == EffectSecret
	}
	return r.namesSecret(v.command) || r.hasSecretRead(v.command)
}

func (r *Rules) namesSecret(c Command) bool {
	unquoted := strings.NewReplacer(`'`, "", `"`, "", `\`, "").Replace(c.Text + "\n" + c.Stdin)
	endsWord := func(c rune) bool { return c <= ' ' || strings.ContainsRune(";&|<>(){}`=,:@", c) }
	for word := range strings.FieldsFuncSeq(unquoted, endsWord) {
		name := pathname.InDir(c.Cwd, word)
		matchesUsual := slices.ContainsFunc(usualSecrets, func(secret string) bool { return pathname.Match(name, secret) })
		if matchesUsual || r.Secret(name) {
			return true
		}
	}
	return false
}

// hasSecretRead reports whether a part of c, taken alone, is a secret read, such as
// env, or shows a file that only a check on the node could tell from a secret. A
// command that is not proven runs without such checks.
func (r *Rules) hasSecretRead(c Command) bool {
	for _, text := range roughParts(c.Text + "\n" + c.Stdin) {
		part := Command{Text: text, Cwd: c.Cwd, Dialect: dialectPOSIX, Vouched: true, Probed: true}
		proof, err := r.prove(part, false)
		if err != nil {
			continue
		}
		if r.findSecret(proof) != nil || slices.ContainsFunc(proof.Uses, showsContent) {
			return true
		}
	}
	return false
}

func showsContent(use readonly.Use) bool {
	return slices.Contains([]readonly.Reach{readonly.Content, readonly.ContentBelow, readonly.Walked, readonly.NoDirectory}, use.Reach)
}

// roughParts cuts text that the parser may refuse into what could be simple commands,
// each once. A quoted text counts both as a script of its own and as a word. The
// letter x stands for what only the node can work out.
func roughParts(text string) (parts []string) {
	text = strings.NewReplacer("$", "x", " `", " x`", "<<", ";", "<", " ").Replace(text)
	unquoted := strings.NewReplacer(`'`, "", `"`, "").Replace(text)
	endsPart := func(c rune) bool { return strings.ContainsRune("\n;&|>()`'\"", c) }
	for part := range strings.FieldsFuncSeq(text+"\n"+unquoted, endsPart) {
		words := strings.Fields(part)
		for len(words) > 0 && slices.Contains(leadingKeywords, words[0]) {
			words = words[1:]
		}
		parts = append(parts, strings.Join(words, " "))
	}
	slices.Sort(parts)
	return slices.Compact(parts)
}

// leadingKeywords are those of the shell that a command may follow.
var leadingKeywords = []string{"!", "{", "if", "then", "elif", "else", "while", "until", "do", "exec"}
