package store

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"xops/internal/base/digest"
)

// Every audit line ends with its seal:
//
//	,"seq":N,"prev":"HASH OF LINE N-1","hash":"SHA-256 OF ALL BEFORE THIS KEY"}
const (
	seqKey  = `,"seq":`
	prevKey = `,"prev":"`
	hashKey = `,"hash":"`
	sealEnd = `"}`

	hashDigits = 64
	maxSeal    = 256
)

// linePrefix is how every audit line starts.
var linePrefix = fmt.Appendf(nil, `{"v":%d,`, auditVersion)

// A position is one line's place in the chain.
type position struct {
	seq  int64 // 1 for the first line ever written
	hash string
}

// chainStart is the position before the first line.
var chainStart = position{seq: 0, hash: strings.Repeat("0", hashDigits)}

// seal makes body, a JSON object, into the line that follows prev.
func seal(body []byte, prev position) (line []byte, at position) {
	at.seq = prev.seq + 1
	fields := bytes.TrimSuffix(body, []byte("}"))
	line = fmt.Appendf(nil, `%s%s%d%s%s"`, fields, seqKey, at.seq, prevKey, prev.hash)
	at.hash = digest.Sum(line)
	return append(line, hashKey+at.hash+sealEnd+"\n"...), at
}

// unseal checks a line, without its newline, against its own hash. It returns
// the line's position and the hash of the line that it claims to follow.
func unseal(line []byte) (at position, prevHash string, ok bool) {
	prevAt, hashAt := sealOffsets(line)
	if prevAt < 0 || !bytes.HasPrefix(line, linePrefix) {
		return position{}, "", false
	}
	hash := digest.Sum(line[:hashAt])
	if string(line[hashAt:]) != hashKey+hash+sealEnd {
		return position{}, "", false
	}
	seq := seqOf(line)
	if seq <= 0 {
		return position{}, "", false
	}
	prevHash = string(line[prevAt+len(prevKey):][:hashDigits])
	return position{seq: seq, hash: hash}, prevHash, true
}

// sealOffsets are where a line of this length has its last two keys.
func sealOffsets(line []byte) (prevAt, hashAt int) {
	hashAt = len(line) - len(hashKey) - hashDigits - len(sealEnd)
	return hashAt - len(prevKey) - hashDigits - len(`"`), hashAt
}

// seqOf is the number that a line claims to have, or 0.
func seqOf(line []byte) int64 {
	prevAt, _ := sealOffsets(line)
	head := line[:max(prevAt, 0)]
	seq, err := strconv.ParseInt(string(head[bytes.LastIndexByte(head, ':')+1:]), 10, 64)
	if err != nil {
		return 0
	}
	return seq
}

// isTorn reports whether a crash can have left this much of a line. Some file
// systems leave zeros where data never arrived.
func isTorn(rest []byte) bool {
	rest = bytes.TrimRight(rest, "\x00")
	return bytes.HasPrefix(rest, linePrefix) || bytes.HasPrefix(linePrefix, rest)
}
