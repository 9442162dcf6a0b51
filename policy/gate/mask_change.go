package gate

import (
	"slices"

	"xops/internal/base/fault"
	"xops/policy/mask"
	"xops/sshx"
	"xops/sshx/files/edit"
	"xops/transfer/change"
)

// changeMasks keeps a change of a file from writing a mask, and finds the secrets
// that it would unmask.
type changeMasks struct {
	masker *mask.Masker // nil where masking is off
	// resolver gives one there too, since a mask from another node must not be written either.
	resolver func() (*mask.Masker, error)
}

func (l *Look) newChangeMasks(n *sshx.Node) (*changeMasks, error) {
	masker, err := l.snapshot.masker(n)
	resolver := func() (*mask.Masker, error) { return l.snapshot.Masks.with(l.snapshot.Rules.MaskPatternsFor(n.ID)) }
	return &changeMasks{masker: masker, resolver: resolver}, err
}

func holdsMask(text string) bool { return len(mask.Masks(text)) > 0 }

func (*changeMasks) InText(text string) bool { return holdsMask(text) }

// A maskedFile is the content of a file that is to be changed, and its secrets.
type maskedFile struct {
	*changeMasks
	name     string
	content  []byte
	searched edit.Span
	secrets  []fileSecret // in the searched part
}

func (c *changeMasks) Open(name string, content []byte, near *edit.Span) change.MaskedFile {
	place := edit.Span{Start: 0, End: len(content)}
	if near != nil {
		place = *near
	}
	f := maskedFile{changeMasks: c, name: name, content: content}
	f.searched.Start = max(place.Start-maxSearchedBytes, 0)
	f.searched.End = min(place.End+maxSearchedBytes, len(content))
	f.secrets = findSecrets(c.masker, name, content[f.searched.Start:f.searched.End], int64(f.searched.Start))
	for i := range f.secrets {
		f.secrets[i].Start += f.searched.Start
		f.secrets[i].End += f.searched.Start
	}
	return f
}

func (f maskedFile) Resolve(callerText string) (string, error) {
	if !holdsMask(callerText) {
		return callerText, nil
	}
	resolver, err := f.resolver()
	if err != nil {
		return "", err
	}
	resolved, err := resolver.Unmask(f.name, withoutNULs(f.name, f.content), callerText)
	if err != nil {
		return "", fault.New(fault.UnknownMask,
			"nothing was written to %q: %w, and a mask itself is never written; "+
				"read the file again and use its own masks, or give the value", f.name, err)
	}
	return resolved, nil
}

func (f maskedFile) Hidden() []edit.Span {
	spans := make([]edit.Span, len(f.secrets))
	for i, secret := range f.secrets {
		spans[i] = edit.Span(secret.Span)
	}
	return spans
}

func (f maskedFile) Show(part edit.Span) string {
	shown, _ := withMasks(f.content[part.Start:part.End], part.Start, f.secrets)
	return string(shown)
}

// UnmaskedBy counts: a value that stays, or that a mask has put in, must be found
// as a secret each time. A repeat is masked in fewer places, so there may be no
// more of them than before.
func (f maskedFile) UnmaskedBy(replaced edit.Span, callerText string, changed func() []byte) []string {
	if len(f.secrets) == 0 {
		return nil
	}
	given := map[string]int{}
	for _, span := range mask.Masks(callerText) {
		given[callerText[span.Start:span.End]]++
	}
	missing := map[string]int{}
	repeats := map[string]int{}
	for _, secret := range f.secrets {
		if secret.repeat {
			repeats[secret.Mask]++
		}
		missing[secret.Mask] += given[secret.Mask]
		delete(given, secret.Mask)
		if secret.End <= replaced.Start || secret.Start >= replaced.End {
			missing[secret.Mask]++
		}
	}
	after := changed()
	unsearchedEnd := len(f.content) - f.searched.End
	after = after[f.searched.Start : len(after)-unsearchedEnd]
	for _, secret := range findSecrets(f.masker, f.name, after, int64(f.searched.Start)) {
		if secret.repeat {
			repeats[secret.Mask]--
		}
		if !secret.repeat || repeats[secret.Mask] >= 0 {
			missing[secret.Mask]--
		}
	}
	var unmasked []string
	for masked, count := range missing {
		if count > 0 {
			unmasked = append(unmasked, masked)
		}
	}
	slices.Sort(unmasked)
	return unmasked
}
