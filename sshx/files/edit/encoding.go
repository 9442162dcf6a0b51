package edit

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"xops/internal/base/fault"
)

// replacement is what a reader is shown in place of a byte that is not UTF-8.
const replacement = "\uFFFD"

// checkEncoding refuses an edit that would leave two encodings in one file.
func checkEncoding(name string, content []byte, newText string) error {
	if isWide(content) {
		return fault.New(fault.WrongEncoding, "%q is in UTF-16 or UTF-32, and an edit writes UTF-8; convert it with iconv first, or use a command", name)
	}
	if isASCII(newText) {
		return nil
	}
	if err := CheckWriteBack(name, content, newText); err != nil {
		return err
	}
	if !mostlyUTF8(content) {
		return fault.New(fault.WrongEncoding, "%q is not UTF-8 (perhaps Latin-1), so newText's other characters would be in a second encoding; "+
			"keep newText to ASCII, or convert the file with iconv first", name)
	}
	return nil
}

// MayBeWriteBack reports whether text could have come from reading a file that is not UTF-8.
func MayBeWriteBack(text string) bool { return strings.Contains(text, replacement) }

// CheckWriteBack refuses to put U+FFFD where content has bytes that are not
// UTF-8. The text was most likely read from there, and writing it would lose them.
func CheckWriteBack(name string, content []byte, text string) error {
	if MayBeWriteBack(text) && !utf8.Valid(content) {
		return fault.New(fault.WrongEncoding, "%q has bytes that are not UTF-8, and writing U+FFFD in their place would lose them; "+
			"edit only the text around them, or convert the file with iconv first", name)
	}
	return nil
}

// isWide knows UTF-16 and UTF-32 by a byte order mark, or by the NUL bytes
// that come with their first two ASCII characters.
func isWide(content []byte) bool {
	for _, mark := range []string{"\xff\xfe", "\xfe\xff", "\x00\x00\xfe\xff"} {
		if bytes.HasPrefix(content, []byte(mark)) {
			return true
		}
	}
	if len(content) < 4 {
		return false
	}
	littleEndian := content[0] != 0 && content[1] == 0 && content[2] != 0 && content[3] == 0
	bigEndian := content[0] == 0 && content[1] != 0 && content[2] == 0 && content[3] != 0
	return littleEndian || bigEndian
}

// mostlyUTF8 is true also of a UTF-8 file with a few stray bytes.
func mostlyUTF8(content []byte) bool {
	if utf8.Valid(content) {
		return true
	}
	balance := 0
	for len(content) > 0 {
		r, size := utf8.DecodeRune(content)
		switch {
		case size > 1:
			balance++
		case r == utf8.RuneError:
			balance--
		}
		content = content[size:]
	}
	return balance > 0
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}
