package mask

import (
	"strings"
	"sync"
)

// A cue is a few bytes that call for a closer look at their place in a line.
// One pass finds them all, so most text is never seen by a detector.
type cue struct {
	text      string // in lower case, and at least two bytes; it matches in any case
	wordStart bool   // it counts only at the start of a word
	follow    func(l *line, at int)
}

// allCues lists the cues of every detector. At one place, they are followed in this order.
func allCues() []cue {
	cues := []cue{
		{text: "://", follow: (*line).findInURL},
		{text: "begin ", wordStart: true, follow: (*line).beginArmour},
		{text: "-end ", follow: (*line).endArmour},
		{text: "-lines: ", follow: (*line).beginPuttyLines},
		{text: strings.ToLower(encodedBegin), wordStart: true, follow: (*line).findEncodedKey},
		{text: "bearer", wordStart: true, follow: (*line).findAfterScheme},
		{text: "basic", wordStart: true, follow: (*line).findAfterScheme},
		{text: "data", follow: (*line).beginData},
		{text: "name", wordStart: true, follow: (*line).forgetNamed},
	}
	for _, text := range announcements {
		cues = append(cues, cue{text: text, follow: (*line).expectSecret})
	}
	for _, label := range valueLabels {
		cues = append(cues, cue{text: label, follow: (*line).findNamedValue})
	}
	cues = append(cues, tokenCues()...)
	cues = append(cues, phraseCues()...)
	cues = append(cues, programCues()...)
	for _, text := range keyCues {
		cues = append(cues, cue{text: text, follow: (*line).findAfterKey})
	}
	for _, text := range shortKeys {
		follow := func(l *line, at int) {
			if !lower[l.at(at+len(text))] {
				l.findAfterKey(at)
			}
		}
		cues = append(cues, cue{text: text, follow: follow})
	}
	return cues
}

// A cueIndex finds cues by the low five bits of their first three bytes. Those
// bits are the same in both cases of a letter.
type cueIndex struct {
	slots   [1 << 15]uint16 // an index into buckets; 0 for none
	buckets [][]cue
}

func nextSlot(slot uint, c byte) uint {
	return (slot<<5 | uint(c&31)) & (1<<15 - 1)
}

var indexOfCues = sync.OnceValue(func() *cueIndex {
	index := &cueIndex{buckets: [][]cue{nil}}
	for _, c := range allCues() {
		firstTwo := nextSlot(nextSlot(0, c.text[0]), c.text[1])
		if len(c.text) > 2 {
			index.add(nextSlot(firstTwo, c.text[2]), c)
			continue
		}
		for third := range byte(32) {
			index.add(nextSlot(firstTwo, third), c)
		}
	}
	return index
})

func (index *cueIndex) add(slot uint, c cue) {
	if index.slots[slot] == 0 {
		index.slots[slot] = uint16(len(index.buckets))
		index.buckets = append(index.buckets, nil)
	}
	bucket := &index.buckets[index.slots[slot]]
	*bucket = append(*bucket, c)
}

// next returns the first place from at on where a cue may start, and the cues that may.
func (index *cueIndex) next(text string, at int) (int, []cue) {
	if at+2 >= len(text) {
		return len(text), nil
	}
	slot := nextSlot(nextSlot(0, text[at]), text[at+1])
	for i := at + 2; i < len(text); i++ {
		slot = nextSlot(slot, text[i])
		if bucket := index.slots[slot]; bucket != 0 {
			return i - 2, index.buckets[bucket]
		}
	}
	return len(text), nil
}

func (l *line) followCues() {
	index := indexOfCues()
	for from := l.skipTo; from < len(l.text); {
		at, cues := index.next(l.text, from)
		startsWord := l.startsWord(at)
		for _, c := range cues {
			if at >= l.skipTo && (startsWord || !c.wordStart) && l.hasFold(at, c.text) {
				c.follow(l, at)
			}
		}
		if l.overworked() {
			l.add(at, len(l.text))
			return
		}
		from = max(at+1, l.skipTo)
	}
}
