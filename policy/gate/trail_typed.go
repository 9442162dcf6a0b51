package gate

import (
	"io"
	"strings"

	"xops/policy/mask"
)

// A typedMask keeps the secrets that a caller has typed into a command out of the log.
type typedMask struct {
	command  string // masked, but for whatever could execute
	messages messageMask
	masker   *mask.Masker // nil unless there are secrets
	secrets  []mask.Secret
}

func newTypedMask(messages messageMask, command string) typedMask {
	t := typedMask{command: command, messages: messages}
	if command == "" {
		return t
	}
	for _, masker := range messages.maskers() {
		found := masker.Secrets("", command)
		if len(found) > 0 {
			t.masker = masker
			t.secrets = append(t.secrets, found...)
			t.command, _ = masker.Command(t.command)
		}
	}
	return t
}

// text masks a reason or a detail.
func (t typedMask) text(said string) string { return t.repeated(t.messages.text(said)) }

// repeated masks the command's secrets in a message that quotes a word of it,
// where nothing around that word shows it to be one.
func (t typedMask) repeated(said string) string {
	if t.masker == nil {
		return said
	}
	var masked strings.Builder
	w := t.masker.NewWriter(&masked)
	w.Learn(t.secrets...)
	io.WriteString(w, said) // a Builder takes every write
	w.Close()
	return masked.String()
}
