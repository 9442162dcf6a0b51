package mask

import (
	"encoding/base64"
	"strings"
)

// A need is what a value must look like to be a secret in its place. The more
// its place says that a secret comes, the less is needed of the value.
type need int

const (
	noSecret    need = iota
	needRandom       // key = ...: only what a machine made up
	needMixed        // with password ...: letters mixed with digits or signs
	needNonName      // token = ...: anything but a short word, a number or a name
	needAny          // password = ...: anything but a setting, reference or placeholder
)

const (
	minRandom  = 16
	minMixed   = 6
	minNonName = 8
	minAny     = 3
)

// accepts reports whether value is a secret where n is needed.
func (n need) accepts(value string) bool {
	if n == noSecret || len(value) < minAny {
		return false
	}
	if isNoise(value) {
		return true
	}
	if isStandIn(value) {
		return false
	}
	switch n {
	case needRandom:
		return len(value) >= minRandom && isRandom(value) && !isPublicValue(value)
	case needMixed:
		return isMixed(value) && !isPublicValue(value)
	case needNonName:
		return isMixed(value) || len(value) >= minNonName && letter.count(value) > 0 && !isName(value) && !isProse(value)
	}
	return !isProse(value)
}

// changes counts the places where text goes from letters to digits, or between
// cases, in a way that words do not.
func changes(text string) int {
	count := 0
	for i := 1; i < len(text); i++ {
		a := text[i-1]
		b := text[i]
		switch {
		case digit[a] && letter[b], letter[a] && digit[b], lower[a] && upper[b], alnum[a] && passwordSign[b]:
			count++
		case i > 1 && upper[text[i-2]] && upper[a] && lower[b]:
			count++
		}
	}
	return count
}

const (
	// Made-up text changes at least every bytesPerChange bytes; camelCase seldom does.
	bytesPerChange = 5
	minChanges     = 3

	// No word is as long as minUnbroken.
	minUnbroken = 20
)

// isRandom reports whether value looks made up by a machine.
func isRandom(value string) bool {
	if strings.ContainsAny(value, blanks) {
		return false
	}
	if isUUID(value) {
		return true
	}
	count := changes(value)
	if count >= minChanges && count*bytesPerChange >= len(value) && !isCamelCase(value) {
		return true
	}
	value = strings.TrimRight(value, "=")
	oneCase := lower.count(value) == 0 || upper.count(value) == 0
	return len(value) >= minUnbroken && alnum.all(value) && oneCase && count > 0
}

// isNoise reports whether value is random over all the signs of a keyboard, as the salts of
// WordPress and Django are. By chance, such a value may look like a template or a sentence.
func isNoise(value string) bool {
	const minSize, minSigns = 32, 4
	if len(value) < minSize || strings.Contains(value, "://") || changes(value)*bytesPerChange < len(value) {
		return false
	}
	signs := 0
	for _, sign := range "!@#$%^&*+~|" {
		if strings.ContainsRune(value, sign) {
			signs++
		}
	}
	return signs >= minSigns
}

var vowel = bytesOf("aeiouyAEIOUY")

// isEnglish reports whether word ends as the words of a sentence do.
func isEnglish(word string) bool {
	stem := strings.TrimSuffix(word, ".")
	return lower.all(stem) && (stem != word || hasAnySuffix(word, "ly", "tion", "ing", "ed", "able", "ment"))
}

// isCamelCase reports whether most of value is in words of four letters or more.
func isCamelCase(value string) bool {
	inWords := 0
	run := 0
	for i := range len(value) + 1 {
		if i < len(value) && lower[value[i]] {
			run++
			continue
		}
		if run >= 3 {
			inWords += run + 1
		}
		run = 0
	}
	return digit.count(value) == 0 && dotted.all(value) && inWords*3 >= len(value)*2 && isPronounced(value)
}

// isPronounced reports whether value has as many vowels as words have.
func isPronounced(value string) bool {
	return vowel.count(value)*4 >= len(value)
}

var (
	passwordSign = bytesOf("!@#$%^&*+?~")
	nameJoint    = bytesOf("-_./:, =()[]")
)

// isMixed reports whether value looks like a password, made up by a person or a machine.
func isMixed(value string) bool {
	if len(value) < minMixed || strings.ContainsAny(value, blanks) || isTimestamp(value) {
		return false
	}
	if isRandom(value) || letter.all(value) && len(value) > minNonName && changes(value) > 1 && !isPronounced(value) {
		return true
	}
	if letter.count(value) < 3 || digit.count(value)+passwordSign.count(value) == 0 {
		return false
	}
	joined := nameJoint.count(strings.TrimRight(value, "=")) > 0
	return !joined || urlSafe.all(value) && upper.count(value) > 0 && lower.count(value) > 0 && changes(value) > 1
}

func isTimestamp(value string) bool {
	return len(value) >= len("2006-01-02") && digit.all(value[:4]) && value[4] == '-' && value[7] == '-'
}

// isName reports whether value is lower-case words with joints, as objects are named, or one in camelCase.
func isName(value string) bool {
	if letter.all(value) {
		return upper.count(value) > 0 && (isCamelCase(value) || lower.count(value) == 0)
	}
	return pathByte.all(value) && !alnum.all(value) && (upper.count(value) == 0 || digit.count(value) == 0)
}

// isProse reports whether value reads as a message or a label.
func isProse(value string) bool {
	if !strings.Contains(value, " ") {
		return false
	}
	common := 0
	words := strings.Fields(strings.ToLower(value))
	for _, word := range words {
		word = strings.Trim(word, ".,:;!?()")
		if plainWords[word] || credentialNouns[word] || strings.HasPrefix(word, "%") {
			common++
		}
	}
	// A passphrase may hold plain words too, but is seldom written as a sentence.
	isSentence := upper[value[0]] || strings.ContainsAny(value, "%,.")
	return common*4 >= len(words)*3 || isSentence && common*4 > len(words) || hasAnySuffix(value, " ", ":", "?")
}

// isPublicValue reports whether value, however random, is a digest, a fingerprint or a public key.
func isPublicValue(value string) bool {
	const keyID, fingerprint = 16, 40
	id := strings.TrimPrefix(strings.TrimRight(value, ")."), "0x")
	if upperHex.all(id) && (len(id) == keyID || len(id) == fingerprint) {
		return true
	}
	return hasAnyPrefix(value, publicPrefixes...) || strings.Count(value, ":") > 1 || isRelativePath(value) ||
		strings.Contains(value, "-token-")
}

// isStandIn reports whether value is a setting, or stands for a secret that is elsewhere.
func isStandIn(value string) bool {
	word := strings.ToLower(strings.TrimRight(value, ".,:;!?)"))
	return plainWords[strings.TrimPrefix(word, "*")] || isConstant(word) ||
		isPlaceholder(value, word) || isReference(value) || isPath(value)
}

// isConstant reports whether word is a number too short to be a PIN, or one in a program's hexadecimal.
func isConstant(word string) bool {
	const minPIN, maxWordDigits = 4, 8
	number, inHex := strings.CutPrefix(strings.TrimPrefix(word, "-"), "0x")
	if inHex {
		return len(number) <= maxWordDigits && hexDigit.all(number)
	}
	return len(number) < minPIN && digit.all(number)
}

var filler = bytesOf("*xX.#-_?• ")

func isPlaceholder(value, word string) bool {
	if filler.all(value) || alnum.count(value) == 0 && len(value) < minMixed || strings.HasSuffix(value, "****") {
		return true
	}
	if start, cut := strings.CutSuffix(value, "..."); cut {
		return len(start) < minNonName || !isMixed(start) // else a real value that was cut short
	}
	first := value[0]
	last := value[len(value)-1]
	if first == '<' && strings.Contains(value, ">") || first == '[' && last == ']' || first == '(' && last == ')' {
		return !isRandom(value)
	}
	if envNameByte.all(value) && !isRandom(value) && containsAny(value, "PASS", "SECRET", "TOKEN", "KEY", "PWD") {
		return digit.count(value) == 0 || strings.Contains(value, "_")
	}
	return hasAnyPrefix(word, "%s", "your_", "your-", "your ", "yourpass") || hasAnySuffix(word, "_here", "-here") ||
		containsAny(word, "redacted", "placeholder")
}

// isReference reports whether value is a variable, a template or the address of a secret.
func isReference(value string) bool {
	if hasAnyPrefix(value, referencePrefixes...) || strings.Contains(value, "://") || strings.Contains(value, "{{") {
		return true
	}
	name := strings.TrimLeft(value[1:], "$")
	switch value[0] {
	case '$':
		variable := identifierByte.leading(name)
		whole := variable == len(name) || strings.IndexByte("[-.:/$*", name[variable]) >= 0
		return variable > 0 && whole && isVariableName(name[:variable]) && !isRandom(name)
	case '%', '@':
		return identifierByte.all(strings.TrimRight(name, "%@")) && digit.count(name) == 0 && !isRandom(name)
	case '{':
		return strings.HasSuffix(value, "}") || strings.ContainsAny(value, `" `)
	}
	return strings.HasPrefix(value, "__") && strings.HasSuffix(value, "__") || strings.Contains(value, "${")
}

// isVariableName tells $DB_PASS and $dbPass from a password such as $ummer2024.
func isVariableName(name string) bool {
	return strings.Contains(name, "_") || lower.count(name) == 0 || digit.count(name) <= 1
}

func isPath(value string) bool {
	if hasAnyPrefix(value, "./", "../", "~/") || len(value) > 3 && letter[value[0]] && value[1:3] == `:\` {
		return true
	}
	if value[0] == '/' {
		top, _, _ := strings.Cut(value[1:], "/")
		return topDirectories[top] || changes(top) == 0 && !isRandom(value) && !strings.ContainsAny(value, "+=")
	}
	return pathByte.all(value) && hasAnySuffix(value, fileExtensions...)
}

// isRelativePath tells uploads/3f9a1c from base64 with a slash in it.
func isRelativePath(value string) bool {
	top, _, found := strings.Cut(value, "/")
	return found && len(top) > 2 && pathByte.all(value) && upper.count(top) == 0 && changes(top) == 0 &&
		upper.count(value)*5 < len(value)
}

// decodeText returns the text that value is the base64 of, or "".
func decodeText(value string) string {
	decoded, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		return ""
	}
	for _, c := range decoded {
		if c > '~' || c < ' ' && c != '\n' && c != '\r' && c != '\t' {
			return ""
		}
	}
	return string(decoded)
}
