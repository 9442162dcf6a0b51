package mask

import "strings"

// A byteSet says which bytes belong to it.
type byteSet [256]bool

func bytesOf(members string) *byteSet {
	var set byteSet
	for i := range len(members) {
		set[members[i]] = true
	}
	return &set
}

// all reports whether every byte of text is in the set.
func (set *byteSet) all(text string) bool {
	return set.leading(text) == len(text)
}

// leading returns how many bytes at the start of text are in the set.
func (set *byteSet) leading(text string) int {
	for i := range len(text) {
		if !set[text[i]] {
			return i
		}
	}
	return len(text)
}

func (set *byteSet) count(text string) int {
	count := 0
	for i := range len(text) {
		if set[text[i]] {
			count++
		}
	}
	return count
}

const (
	lowers  = "abcdefghijklmnopqrstuvwxyz"
	uppers  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits  = "0123456789"
	alnums  = lowers + uppers + digits
	blanks  = " \t"
	quoting = "\"'`"
)

var (
	lower  = bytesOf(lowers)
	upper  = bytesOf(uppers)
	letter = bytesOf(lowers + uppers)
	digit  = bytesOf(digits)
	alnum  = bytesOf(alnums)
	blank  = bytesOf(blanks)
	quote  = bytesOf(quoting)

	hexDigit       = bytesOf(digits + "abcdefABCDEF")
	upperHex       = bytesOf(digits + "ABCDEF")
	base64Byte     = bytesOf(alnums + "+/=")
	urlSafe        = bytesOf(alnums + "-_")
	dotted         = bytesOf(alnums + "-_.")
	tokenByte      = bytesOf(alnums + "-_.+/=~")
	pathByte       = bytesOf(alnums + "-_./~@")
	identifierByte = bytesOf(alnums + "_")
	envNameByte    = bytesOf(uppers + digits + "_")
	backslash      = bytesOf(`\`)

	space         = bytesOf(blanks + "\r\x00")
	endOfWord     = bytesOf(blanks + "\r\x00" + quoting)
	beforeValue   = bytesOf(blanks + quoting + `\:=>`)
	statementLead = bytesOf(blanks + "#;/-")
	statementTail = bytesOf(blanks + ";,")
)

func toLower(c byte) byte {
	if upper[c] {
		return c + 'a' - 'A'
	}
	return c
}

// A wordSet is a set of words.
type wordSet map[string]bool

func wordsOf(list string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	return false
}

func hasAnySuffix(text string, suffixes ...string) bool {
	for _, suffix := range suffixes {
		if strings.HasSuffix(text, suffix) {
			return true
		}
	}
	return false
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}
