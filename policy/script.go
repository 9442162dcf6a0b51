package policy

import (
	"io"
	"slices"
	"strings"

	"xops/policy/internal/show"
	"xops/policy/mask"
	"xops/policy/readonly"
)

// A Script is what is sent for a command that runs unasked.
type Script struct {
	Text string
	// Guarded says that its output must go through the Reader for its nonce.
	Guarded bool
	// NeedsSh says that the interpreter must be sh, and not the account's csh or fish.
	NeedsSh bool
}

// Script returns what to send to node for a command that DecideCommand allows.
// nonce is random letters and digits. An approved command is sent as it was written.
func (r *Rules) Script(node string, v Verdict, nonce string) Script {
	own := r.forNode(node)
	c := v.command
	asWritten := Script{Text: c.Text}
	proof := v.proof
	switch {
	case own.spares(v): // even if it is allowed for another reason too: a read endpoint takes no other
	case !own.Enabled, own.allowsCommand(c):
		return asWritten
	case v.Effect == EffectRead: // for its secrets to be learned
	case own.allowsPipeline(v):
		proof = v.allowable.proof
	default:
		return asWritten
	}
	if c.runsAsWritten(proof) {
		return asWritten
	}
	text, guarded := proof.Script(readonly.ScriptOptions{
		Nonce:    nonce,
		Unmasked: !r.Masks(node),
		Resolve:  own.namesToResolve(v.Probes),
	})
	return Script{Text: text, Guarded: guarded, NeedsSh: c.Dialect != dialectPOSIX}
}

// A Reader strips the records from the output of a guarded Script, and judges them.
type Reader = readonly.Reader

// NewReader returns the Reader for the Script with this nonce, which writes to
// out. It calls learn with the secrets that masker finds in what the command
// reads, before any output that may hold them. masker may be nil.
func (r *Rules) NewReader(nonce string, out io.Writer, masker *mask.Masker, learn func(...mask.Secret)) *Reader {
	return readonly.NewReader(nonce, &recordJudge{rules: r, masker: masker, learn: learn}, out)
}

type recordJudge struct {
	rules   *Rules
	masker  *mask.Masker
	learn   func(...mask.Secret)
	learned []mask.Secret
}

func (j *recordJudge) Path(reach readonly.Reach, path string) error {
	// This is how Linux names an open file that has been removed.
	err := j.rules.checkGuarded(reach, strings.TrimSuffix(path, " (deleted)"))
	switch {
	case err == nil:
		return nil
	case j.holdsSecret(path): // it may have been made from a file's content
		return secretFound("on the node, a path is secret or protected")
	}
	return secretFound("on the node, " + err.Error())
}

func (j *recordJudge) Content(name, content string, recoded bool) error {
	if j.masker == nil {
		return nil
	}
	secrets := j.masker.Secrets(name, content)
	isBinary := slices.ContainsFunc(secrets, isWide) || len(mask.DERKeys([]byte(content))) > 0
	if isBinary || recoded && (len(secrets) > 0 || j.holdsSecret(content)) {
		source := "the input of one of its programs"
		if name != "" && !j.holdsSecret(name) {
			source = show.Text(name)
		}
		return secretFound(source + " holds a secret, which would come out in a shape that no mask follows")
	}
	if len(secrets) > 0 {
		j.learned = append(j.learned, secrets...)
		j.learn(secrets...)
	}
	return nil
}

// isWide tells a secret in UTF-16 or UTF-32, whose NULs many programs drop.
func isWide(secret mask.Secret) bool { return strings.Contains(secret.Value, "\x00") }

// holdsSecret also finds a secret that an earlier program has cut from its key.
func (j *recordJudge) holdsSecret(content string) bool {
	if j.masker == nil {
		return false
	}
	w := j.masker.NewWriter(io.Discard)
	w.Learn(j.learned...)
	io.WriteString(w, content) // io.Discard never fails
	w.Close()
	return w.Count() > 0
}
