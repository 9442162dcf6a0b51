package gate

import (
	"bytes"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy/inspect"
	"xops/policy/mask"
)

// maxPreambleBytes leaves room for a terminal, which doubles each line end.
const maxPreambleBytes = 3 * maxSearchedBytes

// A preamble is the content of a searched file, which the node sends before the
// matches. One line of a file often does not show that it is a secret.
type preamble struct {
	end  []byte
	held []byte
}

// expectPreamble returns the script that must go before the search.
func (o *outlet) expectPreamble() string {
	script, end := inspect.ContentScript(o.step.searchedFile, digest.Random(nonceBytes))
	o.preamble = &preamble{end: []byte(end)}
	return script
}

// afterPreamble returns the part of p that follows the preamble, once the
// secrets in that are learned.
func (o *outlet) afterPreamble(p []byte) []byte {
	if len(o.preamble.held) > maxPreambleBytes {
		o.sink.Stop(fault.New(fault.InspectFailed, "the node sent more than the file to be searched; use a command"))
		return nil
	}
	o.preamble.held = append(o.preamble.held, p...)
	content, rest, whole := bytes.Cut(o.preamble.held, o.preamble.end)
	if !whole {
		return nil
	}
	o.preamble = nil
	var secrets []mask.Secret
	for _, found := range findSecrets(o.step.masker, o.step.searchedFile, content, 0) {
		secrets = append(secrets, found.Secret)
	}
	o.sink.WithFilterIdle(func() { o.masked.Learn(secrets...) })
	return rest
}
