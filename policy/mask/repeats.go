package mask

import "slices"

// maxRepeatedValues is how many values Repeats looks for, which keeps its time linear.
const maxRepeatedValues = 256

// Repeats returns the other places in text that hold the value of one of found,
// which is what [Masker.Find] returned for it. They are in order, and apart from
// found. A short value, or one like a word or a name, is not looked for: where
// the password is "postgres", so are the user and the image.
func Repeats(text string, found []Span) []Span {
	values := distinctiveValues(text, found)
	if len(values) == 0 {
		return nil
	}
	var set *valueSet
	set = set.with(values)
	var repeats []Span
	from := 0
	for _, taken := range append(slices.Clone(found), Span{Start: len(text), End: len(text)}) {
		repeats = append(repeats, set.findLongest(text[:taken.Start], from)...)
		from = taken.End
	}
	masks := Masks(text)
	return slices.DeleteFunc(repeats, func(span Span) bool { return overlaps(masks, span) })
}

func distinctiveValues(text string, found []Span) []string {
	var values []string
	for _, span := range found {
		value := text[span.Start:span.End]
		if len(value) >= pieceSize && (isMixed(value) || isNoise(value)) && !slices.Contains(values, value) {
			values = append(values, value)
		}
		if len(values) == maxRepeatedValues {
			break
		}
	}
	return values
}

// findLongest returns the places of whole values from an offset on. It joins
// none, so that each has the mask of its value and can be written back.
func (v *valueSet) findLongest(text string, from int) []Span {
	if v == nil {
		return nil
	}
	var spans []Span
	for i := v.nextStart(text, from); i+pieceSize <= len(text); {
		end := i
		for _, value := range v.long[pieceOf(text[i:])] {
			if i+len(value) <= len(text) && text[i:i+len(value)] == value {
				end = max(end, i+len(value))
			}
		}
		if end > i {
			spans = append(spans, Span{Start: i, End: end})
		}
		i = v.nextStart(text, max(end, i+1))
	}
	return spans
}
