package gate

import (
	"fmt"
	"log"
	"strings"

	"xops/internal/base/text"
	"xops/store"
)

// maxKeptDiffs bounds the diffs that are kept of one operation.
const maxKeptDiffs = 4 << 20

// MaxKeptOutput is how much is kept of a change's output on one node.
const MaxKeptOutput = 256 << 10

// IsDiff reports whether the fact shows how a file changes.
func (f Fact) IsDiff() bool { return f.Content && strings.HasPrefix(f.Label, "Diff") }

// keepDiffs keeps the diffs that the approver was shown, or would have been.
func (t *trail) keepDiffs(line *store.Entry) {
	var diffs strings.Builder
	for _, fact := range t.facts {
		if fact.IsDiff() {
			fmt.Fprintf(&diffs, "# %s\n%s\n", text.Visible(fact.Label), strings.TrimSuffix(fact.Value, "\n"))
		}
	}
	line.Diff = t.keep(line, diffs.String(), maxKeptDiffs)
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
// caller, and the record has other readers.
func (t *trail) maskAlways(content string) string {
	masks := new(Masks)
	if t.mask.snapshot != nil {
		masks = t.mask.snapshot.Masks
	}
	if len(t.mask.maskers()) == 0 {
		content, _ = masks.withAnyKey(nil).Text("", content)
	}
	return t.typed.text(content)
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
