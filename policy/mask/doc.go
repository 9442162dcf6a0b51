// Package mask finds the secrets in a text and puts masks in their place.
//
// A mask, such as [secret:1a2b3c4d], is a keyed digest of the value, so equal
// values have equal masks. It replaces the value alone and never a line break:
// a private key becomes one mask a line, and line numbers stay as they were.
//
// A [Masker] masks a text, a range of one, or a command for the log, and puts
// a file's values back into an edited text. Its [Writer] masks a stream.
//
// A text is read line by line (scan.go). One pass over a line finds its cues
// (cues.go), which are a few bytes each, and only there does a detector look:
//
//   - a key that names a credential, and its value: keys.go, syntax.go,
//     values.go and code.go, with table_keys.go; over several lines, blocks.go
//   - URLs, Authorization headers and cookies: web.go
//   - private keys: armour.go, and headless.go when the BEGIN line is missing
//   - tokens and password hashes, by their shape: tokens.go
//   - options of programs: programs.go
//   - other forms of words: phrases.go, with table_phrases.go
//   - lines whose fields have no names, as in .pgpass: records.go
//
// Each says how much a value must look like a secret in that place, and
// judge.go, with table_values.go, decides. Values that the caller gave are
// found by known.go, and repeats of a found one by repeats.go. What a Writer may
// show of an unfinished line is in unfinished.go, and what the log may hide of a
// command in command.go. wide.go reads UTF-16 and UTF-32, and der.go keys in DER.
//
// The package is pure: no I/O of its own and no goroutine. A Masker may be used
// from any goroutine; its one lock guards the known values. A Writer belongs to
// one goroutine at a time.
package mask
