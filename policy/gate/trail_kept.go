package gate

import (
	"fmt"
	"log"
	"strings"

	"xops/internal/base/lazy"
	"xops/internal/base/text"
	"xops/policy/mask"
	"xops/sshx/files/edit"
	"xops/store"
)

// maxKeptDiffs bounds the diffs that are kept of one operation.
const maxKeptDiffs = 4 << 20

// MaxKeptOutput is how much is kept of a change's output on one node.
const MaxKeptOutput = 256 << 10

// IsDiff reports whether the fact shows how a file changes.
func (f Fact) IsDiff() bool { return f.Content && strings.HasPrefix(f.Label, "Diff") }

// isNewText reports whether the fact is what a file tool writes, with nothing to compare it with.
func (f Fact) isNewText() bool { return f.Content && f.Label == contentLabel }

// keepDiffs keeps the diffs that the approver was shown, or would have been.
func (t *trail) keepDiffs(line *store.Entry) {
	var diffs strings.Builder
	for _, fact := range t.facts {
		diff := fact.Value
		switch {
		case fact.isNewText():
			diff = edit.Added(diff)
		case !fact.IsDiff():
			continue
		}
		if fact.ofSecret {
			diff = maskEachLine(t.anyMasker(), diff)
		}
		fmt.Fprintf(&diffs, "# %s\n%s\n", text.Visible(fact.Label), strings.TrimSuffix(diff, "\n"))
	}
	line.Diff = t.keep(line, diffs.String(), maxKeptDiffs)
}

// assignmentStart is the start of a line in an environment file. What follows is
// no =, or the line could be base64 with its padding.
var assignmentStart = lazy.Compile(`^((?:export )?[A-Z][A-Z0-9_]{0,63}=)[^=]`)

// maskEachLine is for the diff of a secret path, where anything may be the secret.
// It leaves each line its mark, and the name of the variable that it sets.
func maskEachLine(masker *mask.Masker, diff string) string {
	var masked strings.Builder
	for line := range strings.Lines(diff) {
		line = strings.TrimSuffix(line, "\n")
		shown := min(1, len(line))
		if name := assignmentStart.FindStringSubmatch(line[shown:]); name != nil {
			shown += len(name[1])
		}
		masked.WriteString(line[:shown])
		if rest := line[shown:]; rest != "" {
			masked.WriteString(masker.Of(rest))
		}
		masked.WriteString("\n")
	}
	return masked.String()
}

// keepOutput keeps what a change printed, for the line that tells of its end.
// Output that was revealed must not be passed: the secrets that were learned
// for that command are not known here.
func (t *trail) keepOutput(line *store.Entry, output string) {
	line.Output = t.keep(line, output, MaxKeptOutput)
}

// keep returns the digest of the text as it was stored, or "". The line is worth
// more than the text, so a failure is only noted on it.
func (t *trail) keep(line *store.Entry, content string, limit int) (sum string) {
	if content == "" {
		return ""
	}
	sum, err := t.audit.Keep(bothEnds(t.maskAlways(content), limit))
	if err != nil {
		log.Printf("output or a diff of operation %s could not be kept: %v", line.OpID, err)
		line.Details = strings.TrimPrefix(line.Details+"; its output or diff could not be kept", "; ")
	}
	return sum
}

// maskAlways masks also where mask_secrets is off. That setting is about the
// caller, and the record and the webhook have other readers.
func (t *trail) maskAlways(content string) string {
	masks := t.mask
	masks.always = true
	return t.typed.repeated(masks.text(content))
}

// bothEnds leaves out the middle of a text that is longer than limit.
func bothEnds(content string, limit int) string {
	if len(content) <= limit {
		return content
	}
	head := content[:limit/4]
	tail := content[len(content)-limit*3/4:]
	omitted := len(content) - len(head) - len(tail)
	return strings.ToValidUTF8(fmt.Sprintf("%s\n[%d bytes left out]\n%s", head, omitted, tail), "")
}
