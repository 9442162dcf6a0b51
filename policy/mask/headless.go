package mask

import (
	"bytes"
	"encoding/base64"
	"strings"
)

// lookAhead decides what the base64 in text[:size], the first line of text, belongs
// to when no BEGIN line came before it. It returns false if that needs more text.
func (a *armour) lookAhead(text string, size int, final bool) bool {
	if a.kind == privateArmour {
		return true
	}
	l := line{text: trimLineEnd(text[:size]), content: -1}
	first, found := l.bodyLine()
	if !found {
		return true
	}
	kind := kindOfHeader(l.text[first.Start:first.End])
	if kind == noArmour && a.kind == publicArmour {
		return true
	}
	if kind == noArmour {
		alone := first.Start <= l.contentStart()
		kind = kindByEnd(text[:min(len(text), maxLookAhead)], alone, final || len(text) >= maxLookAhead)
	}
	if kind == noArmour {
		return false
	}
	*a = armour{kind: kind, column: first.Start}
	return true
}

// kindByEnd judges lines of base64 by the END line after them. With none, lines
// as wide as a key's are taken for a key's. It returns noArmour if text ends too soon.
func kindByEnd(text string, alone, final bool) armourKind {
	fullLines := 0
	otherLines := 0
	decided := final
	for next := range strings.Lines(text) {
		if !final && !strings.HasSuffix(next, "\n") {
			break
		}
		l := line{text: trimLineEnd(next), content: -1}
		if strings.Contains(next, "---END ") && isPrivateLabel(next) || strings.Contains(next, "Private-MAC:") {
			return privateArmour
		}
		if strings.Contains(next, "---END ") {
			return publicArmour
		}
		body, found := l.bodyLine()
		width := body.End - body.Start
		if width == pemWidth || width == openSSHWidth {
			fullLines++
			continue
		}
		// A last line may be too short to look like base64, and PGP has a checksum after it.
		otherLines++
		if otherLines > 2 || !found && (fullLines == 0 || !base64Byte[l.at(len(l.text)-1)]) {
			decided = true
			break
		}
	}
	switch {
	case !decided:
		return noArmour
	case fullLines > 1 || fullLines == 1 && alone:
		return privateArmour
	}
	return publicArmour
}

// kindOfHeader tells a key from a certificate by its first line, or returns noArmour.
func kindOfHeader(text string) armourKind {
	const headerSize = 24
	if len(text) < pemWidth {
		return noArmour
	}
	header, _ := base64.StdEncoding.DecodeString(text[:headerSize]) // as far as it goes
	if bytes.HasPrefix(header, []byte("openssh-key-v1")) {
		return privateArmour
	}
	const sequence = 0x30
	if len(header) < 8 || header[0] != sequence || header[1] > 0x82 {
		return noArmour
	}
	// In DER, a private key starts with its version, and a certificate with another sequence.
	inner := header[2+max(0, int(header[1])-0x80):]
	switch {
	case inner[0] == 2 && inner[1] == 1 && inner[2] <= 1:
		return privateArmour
	case inner[0] == sequence && inner[1] == 0x82, hasAnyPrefix(text, publicPrefixes...):
		return publicArmour
	}
	return noArmour
}
