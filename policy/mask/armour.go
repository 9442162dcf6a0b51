package mask

import (
	"encoding/base64"
	"strings"
)

const (
	privateLabel = "PRIVATE KEY"
	encodedBegin = "LS0tLS1CRUdJTi" // "-----BEGIN " in base64

	// Lines of a key are this wide in PEM and in OpenSSH's format.
	pemWidth     = 64
	openSSHWidth = 70
	mimeWidth    = 76

	// maxLookAhead is how far an END line is looked for. An RSA key of 16384 bits fits.
	maxLookAhead = 16 << 10
	maxLabel     = 64
)

// armour says what the lines of base64 that come next belong to.
type armour struct {
	kind   armourKind
	column int // where they start, after whatever prefix the lines have
}

type armourKind int

const (
	noArmour armourKind = iota
	publicArmour
	privateArmour
)

func isPrivateLabel(label string) bool {
	return containsAny(label, privateLabel, "SECRET KEY", "OpenVPN Static key", "OpenVPN tls-crypt", "NKEY SEED")
}

// label returns the words from i to the next dashes, and the place after those.
func (l *line) label(i int) (string, int) {
	end := l.index(i, "---")
	if end < 0 || end-i > maxLabel {
		return "", i
	}
	return l.text[i:end], l.while(end, dash)
}

var (
	dash       = bytesOf("-")
	inlineBody = bytesOf(alnums + `+/=\ `)
)

// beginArmour follows the BEGIN at i: the key is on this line, or on the next ones.
func (l *line) beginArmour(i int) {
	if !l.has(i-3, "---BEGIN") && !l.has(i-3, "-- BEGIN") {
		return
	}
	label, after := l.label(i)
	if label == "" {
		return
	}
	kind := publicArmour
	if isPrivateLabel(label) {
		kind = privateArmour
	}
	end := l.index(after, "---END")
	if end < 0 {
		column := l.back(l.back(i, blank), dash)
		l.memory.armour = armour{kind: kind, column: column}
		end = l.while(after, inlineBody)
	}
	if kind == privateArmour {
		l.addInlineBody(after, l.back(end, dash))
	}
	l.skipTo = max(l.skipTo, end+len("---END"))
}

// endArmour follows the END at i, of a key on one line whose BEGIN was cut off.
func (l *line) endArmour(i int) {
	label, _ := l.label(i + 1)
	if isPrivateLabel(label) {
		end := l.back(i, dash)
		l.addInlineBody(l.back(end, inlineBody), end)
	}
}

// addInlineBody masks a key whose line breaks are escapes or blanks, less those at its ends.
func (l *line) addInlineBody(start, end int) {
	for start < end && (!base64Byte[l.text[start]] || l.at(start-1) == '\\') {
		start++
	}
	for start < end && (!base64Byte[l.text[end-1]] || l.at(end-2) == '\\') {
		end--
	}
	if start < end && end-start >= minRandom && changes(l.text[start:end]) >= minChanges {
		l.add(start, end)
	}
}

// beginPuttyLines follows the "-Lines: " at i in a key of PuTTY's.
func (l *line) beginPuttyLines(i int) {
	start := l.back(i, letter)
	switch l.text[start:i] {
	case "Private":
		l.memory.armour = armour{kind: privateArmour, column: start}
	case "Public":
		l.memory.armour = armour{kind: publicArmour, column: start}
	}
}

// findEncodedKey finds a whole PEM file in base64 at i, as kubeconfig files hold them.
func (l *line) findEncodedKey(i int) {
	end := l.while(i, base64Byte)
	decoded, _ := base64.StdEncoding.DecodeString(l.text[i : end-(end-i)%4]) // as far as it goes
	kind := publicArmour
	if isPrivateLabel(string(decoded)) {
		kind = privateArmour
		l.take(i, end)
	}
	if end == len(l.text) && end-i <= mimeWidth {
		l.memory.armour = armour{kind: kind, column: i}
	}
}

var (
	armourHeaders = []string{"Proc-Type:", "DEK-Info:", "Version:", "Comment:"}
	emptyLineByte = bytesOf(blanks + "#.$")
)

// continueArmour masks a line of a private key, and reports whether this is one.
func (l *line) continueArmour() bool {
	a := &l.memory.armour
	if a.kind == noArmour {
		return false
	}
	isEmpty := l.while(l.contentStart(), emptyLineByte) == len(l.text) || l.has(a.column, `\n`)
	if isEmpty || containsAny(l.text, armourHeaders...) {
		return false
	}
	if a.kind == publicArmour {
		if _, found := l.bodyLine(); !found {
			*a = armour{}
		}
		return false
	}
	body, found := l.privateLine(a.column)
	if !found {
		*a = armour{}
		return false
	}
	l.add(body.Start, body.End)
	return body.Start == l.contentStart() && body.End == len(l.text)
}

var (
	endOfBody = bytesOf(blanks + quoting + `\<,`)
	afterBody = bytesOf(blanks + quoting + `\nr,+.;$^M)`)
)

// privateLine returns the key's part of a line that follows the BEGIN, or another line, of a private key.
func (l *line) privateLine(column int) (Span, bool) {
	if body, found := l.bodyLine(); found {
		return body, true
	}
	if containsAny(l.text, "---END", "-- END", "---BEGIN") {
		return Span{}, false
	}
	// A prefix grows when its line number does.
	for _, start := range []int{l.while(l.contentStart(), quote), column, column + 1} {
		if start >= len(l.text) || alnum[l.at(start-1)] {
			continue
		}
		end := l.until(start, endOfBody)
		text := l.text[start:end]
		alone := l.while(end, afterBody) == len(l.text) || l.has(end, `\n"`) || l.at(end) == '<'
		if end > start && (alone && tokenByte.all(text) || startsWithMask(text)) {
			return Span{Start: start, End: end}, true
		}
	}
	return l.longRun()
}

// longRun returns the first run of base64 that is about as long as a line of a key.
func (l *line) longRun() (Span, bool) {
	for end := 0; end < len(l.text); {
		start := l.until(end, base64Byte)
		end = l.while(start, base64Byte)
		if end-start >= pemWidth && looksEncoded(l.text[start:end]) {
			return Span{Start: start, End: end}, true
		}
	}
	return Span{}, false
}

var bodyCloser = bytesOf(blanks + quoting + ",")

// bodyLine returns the base64 that ends the line, if it looks like a line of a key or certificate.
func (l *line) bodyLine() (Span, bool) {
	end := l.back(len(l.text), bodyCloser)
	if l.has(end-2, `\n`) {
		end -= 2
	}
	start := l.back(end, base64Byte)
	if size := end - start; l.at(start) == '+' && (size%4 == 1 || size == openSSHWidth+1) {
		start++ // the mark of a diff
	}
	size := end - start
	text := l.text[start:end]
	if size < 4 || size > mimeWidth || size%2 != 0 || !looksEncoded(text) {
		return Span{}, false
	}
	full := size == pemWidth || size == openSSHWidth
	if full && l.has(start-len("sha384-"), "sha384-") || !full && l.back(start, quote) > l.contentStart() {
		return Span{}, false
	}
	return Span{Start: start, End: end}, true
}

func looksEncoded(text string) bool {
	unpadded := strings.TrimRight(text, "=")
	if strings.Contains(unpadded, "=") || upper.count(text) == 0 {
		return false
	}
	return len(unpadded) < len(text) || lower.count(text) > 0 && isRandom(text) ||
		len(text) >= pemWidth && upper.count(text)*4 >= len(text) && !hexDigit.all(text)
}
