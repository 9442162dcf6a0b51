package gate

import (
	"bytes"
	"encoding/binary"
	"path"
	"strings"
	"unicode/utf16"

	"xops/internal/base/order"
	"xops/policy/mask"
)

// This file finds the secrets in a file, which unlike a command's output may be
// handed on as bytes: between NULs, in UTF-16 or UTF-32, or as a key in DER.

// maxDecodedBytes is the most that is searched for repeats, wide text and DER. It is
// more than a page with its context, and than a download that is looked into.
const maxDecodedBytes = 512 << 10

// A fileSecret is a secret and its place in some bytes of a file.
type fileSecret struct {
	mask.Span
	mask.Secret        // its Value is empty if it is not text
	shown       string // the mask, in the encoding of the bytes around it
	repeat      bool   // only its value, found elsewhere in the file, shows it to be one
}

// findSecrets returns the secrets in data, in order and apart. data is the part
// of the named file that starts at offset.
func findSecrets(m *mask.Masker, name string, data []byte, offset int64) []fileSecret {
	if m == nil {
		return nil
	}
	var found []fileSecret
	text := withoutNULs(name, data)
	spans := m.Find(name, text)
	for _, span := range spans {
		found = append(found, secretAt(m, text, span))
	}
	if len(data) > maxDecodedBytes {
		return found
	}
	for _, span := range mask.Repeats(text, spans) {
		secret := secretAt(m, text, span)
		secret.repeat = true
		found = append(found, secret)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		for _, encoding := range wideEncodings {
			found = append(found, encoding.findSecrets(m, name, data, offset)...)
		}
	}
	for _, span := range mask.DERKeys(data) {
		masked := m.Of(string(data[span.Start:span.End]))
		found = append(found, fileSecret{Span: span, Secret: mask.Secret{Mask: masked}, shown: masked})
	}
	return joinOverlaps(found)
}

func secretAt(m *mask.Masker, text string, span mask.Span) fileSecret {
	value := strings.Clone(text[span.Start:span.End])
	secret := mask.Secret{Mask: m.Of(value), Value: value}
	return fileSecret{Span: span, Secret: secret, shown: secret.Mask}
}

// withoutNULs puts in the place of each NUL what it stands for: a space between
// the words of a process, and otherwise the end of a line.
func withoutNULs(name string, data []byte) string {
	separator := "\n"
	if path.Base(name) == "cmdline" {
		separator = " "
	}
	return strings.ReplaceAll(string(data), "\x00", separator)
}

func joinOverlaps(found []fileSecret) []fileSecret {
	order.Sort(found, func(a, b fileSecret) int { return a.Start - b.Start })
	var joined []fileSecret
	for _, secret := range found {
		last := len(joined) - 1
		if last >= 0 && secret.Start < joined[last].End {
			joined[last].End = max(joined[last].End, secret.End)
		} else {
			joined = append(joined, secret)
		}
	}
	return joined
}

// A wideEncoding is UTF-16 or UTF-32, in one byte order.
type wideEncoding struct {
	width int
	order binary.ByteOrder
}

var wideEncodings = []wideEncoding{
	{width: 2, order: binary.LittleEndian},
	{width: 2, order: binary.BigEndian},
	{width: 4, order: binary.LittleEndian},
	{width: 4, order: binary.BigEndian},
}

func (e wideEncoding) findSecrets(m *mask.Masker, name string, data []byte, offset int64) []fileSecret {
	firstUnit := (e.width - int(offset%int64(e.width))) % e.width
	text, places := e.decode(data, firstUnit)
	var found []fileSecret
	for _, span := range m.Find(name, text) {
		value := strings.Clone(text[span.Start:span.End])
		secret := mask.Secret{Mask: m.Of(value), Value: value}
		place := mask.Span{Start: places[span.Start], End: places[span.End]}
		found = append(found, fileSecret{Span: place, Secret: secret, shown: e.encodeASCII(secret.Mask)})
	}
	return found
}

// decode returns data as UTF-8, and for each offset in that the one in data.
func (e wideEncoding) decode(data []byte, at int) (text string, places []int) {
	var out strings.Builder
	for at+e.width <= len(data) {
		r, size := e.decodeRune(data[at:])
		if r == 0 || r == '\ufeff' {
			r = '\n'
		}
		out.WriteRune(r)
		for len(places) < out.Len() {
			places = append(places, at)
		}
		at += size
	}
	return out.String(), append(places, at)
}

func (e wideEncoding) decodeRune(data []byte) (r rune, size int) {
	if e.width == 4 {
		return rune(e.order.Uint32(data)), 4
	}
	r = rune(e.order.Uint16(data))
	if utf16.IsSurrogate(r) && len(data) >= 4 {
		return utf16.DecodeRune(r, rune(e.order.Uint16(data[2:]))), 4
	}
	return r, 2
}

func (e wideEncoding) encodeASCII(text string) string {
	lowByte := 0
	if e.order == binary.BigEndian {
		lowByte = e.width - 1
	}
	wide := make([]byte, len(text)*e.width)
	for i := range len(text) {
		wide[i*e.width+lowByte] = text[i]
	}
	return string(wide)
}
