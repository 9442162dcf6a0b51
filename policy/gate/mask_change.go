package gate

import (
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/policy/mask"
	"xops/sshx"
	"xops/sshx/files/edit"
)

// maxNamedMasks is how many masks a form or an error names.
const maxNamedMasks = 8

// changeMasks keeps a change of a file from writing a mask, and from unmasking
// a secret behind the approver's back.
type changeMasks struct {
	masker *mask.Masker // nil where masking is off
	// resolver is set there too if the caller's text holds a mask, since one
	// from another node must not be written either.
	resolver  *mask.Masker
	announced []string // the masks that the approver is told will come off
}

func (l *Look) newChangeMasks(n *sshx.Node, callerTexts ...string) (changeMasks, error) {
	masker, err := l.snapshot.masker(n)
	resolver := masker
	if err == nil && masker == nil && slices.ContainsFunc(callerTexts, holdsMask) {
		resolver, err = l.snapshot.Masks.with(l.snapshot.Rules.MaskPatternsFor(n.ID))
	}
	return changeMasks{masker: masker, resolver: resolver}, err
}

func holdsMask(text string) bool { return len(mask.Masks(text)) > 0 }

// announce tells the approver of the masks that the change takes off, and
// returns the rating that this gives it.
func (c *changeMasks) announce(look *Look, unmasked []string) policy.Rating {
	if len(unmasked) == 0 {
		return policy.Rating{}
	}
	c.announced = unmasked
	return look.reveal("after this change, a read may show the value of " + nameMasks(unmasked))
}

// checkAnnounced refuses to take off a mask that the approver was not told of.
func (c *changeMasks) checkAnnounced(name string, unmasked []string) error {
	if len(unmasked) == 0 || slices.Equal(unmasked, c.announced) {
		return nil
	}
	return fault.New(fault.UnmasksSecret,
		"nothing was written: after this change a read of %q could show the value of %s, and no approver was told so; "+
			"keep each under a name that marks it as a secret, or read it with reveal and give the value itself",
		name, nameMasks(unmasked))
}

func nameMasks(masks []string) string {
	named := strings.Join(masks[:min(len(masks), maxNamedMasks)], ", ")
	if len(masks) > maxNamedMasks {
		named += fmt.Sprintf(" and %d more", len(masks)-maxNamedMasks)
	}
	return named
}

// A maskedFile is the content of a file that is to be changed, and its secrets.
type maskedFile struct {
	*changeMasks
	name     string
	content  []byte
	searched edit.Span
	secrets  []fileSecret // in the searched part
}

func (c *changeMasks) open(name string, content []byte) maskedFile {
	return c.openAround(name, content, edit.Span{Start: 0, End: len(content)})
}

// openAround searches only as far from a place as a change there can matter to a read.
func (c *changeMasks) openAround(name string, content []byte, place edit.Span) maskedFile {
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

// resolve returns a caller's text with the file's own values in the place of their masks.
func (f maskedFile) resolve(callerText string) (string, error) {
	if !holdsMask(callerText) {
		return callerText, nil
	}
	resolved, err := f.resolver.Unmask(f.name, withoutNULs(f.name, f.content), callerText)
	if err != nil {
		return "", fault.New(fault.UnknownMask,
			"nothing was written to %q: %w, and a mask itself is never written; "+
				"read the file again and use its own masks, or give the value", f.name, err)
	}
	return resolved, nil
}

// hidden returns the places that a caller's text may match only as a whole.
func (f maskedFile) hidden() []edit.Span {
	spans := make([]edit.Span, len(f.secrets))
	for i, secret := range f.secrets {
		spans[i] = edit.Span(secret.Span)
	}
	return spans
}

// show returns a part of the content, masked.
func (f maskedFile) show(part edit.Span) string {
	shown, _ := withMasks(f.content[part.Start:part.End], part.Start, f.secrets)
	return string(shown)
}

// unmaskedBy returns, sorted, the masks that a read of changed would lack, where
// changed is the content with callerText in the place of replaced. A value that
// stays, or that a mask has put in, must be found as a secret each time. A
// repeat is masked in fewer places, so there may be no more of them than before.
func (f maskedFile) unmaskedBy(replaced edit.Span, callerText string, changed func() []byte) []string {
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
