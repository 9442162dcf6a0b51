package mask

import (
	"slices"
	"strings"
)

// An UnknownError names the masks that stand for no one value of a file.
type UnknownError struct {
	Masks []string
}

// maxNamedMasks is how many masks an UnknownError names.
const maxNamedMasks = 8

func (e *UnknownError) Error() string {
	return "no single value in this file has the mask " + strings.Join(e.Masks, ", ")
}

// Unmask returns text with each mask replaced by the value that it stands for
// in content, the present content of the named file. What looks like a mask and
// is literally in content stays. Any other mask is an [*UnknownError], as is one
// that could mean two things. A nil Masker returns text as it is.
func (m *Masker) Unmask(name, content, text string) (string, error) {
	masks := Masks(text)
	if m == nil || len(masks) == 0 {
		return text, nil
	}
	meanings := m.meanings(name, content)
	var out strings.Builder
	var unknown []string
	next := 0
	for _, span := range masks {
		mask := text[span.Start:span.End]
		values := meanings[mask]
		if len(values) == 1 {
			out.WriteString(text[next:span.Start])
			out.WriteString(values[0])
			next = span.End
		} else if len(unknown) < maxNamedMasks && !slices.Contains(unknown, mask) {
			unknown = append(unknown, mask)
		}
	}
	if len(unknown) > 0 {
		return "", &UnknownError{Masks: unknown}
	}
	out.WriteString(text[next:])
	return out.String(), nil
}

// meanings returns what each mask in the masked form of content may stand for.
func (m *Masker) meanings(name, content string) map[string][]string {
	meanings := map[string][]string{}
	for _, span := range Masks(content) {
		literal := content[span.Start:span.End]
		meanings[literal] = []string{literal}
	}
	for _, secret := range m.Secrets(name, content) {
		meanings[secret.Mask] = append(meanings[secret.Mask], secret.Value)
	}
	return meanings
}
