// Package mask finds the secrets in a text and puts masks in their place.
//
// A mask, such as [secret:1a2b3c4d], is a keyed digest of the value, so equal
// values have equal masks. It replaces the value alone and never a line break:
// a private key becomes one mask a line, and line numbers stay as they were.
//
// A [Masker] masks a text, a range of one, or a command for the log, and puts
// a file's values back into an edited text. Its [Writer] masks a stream.
//
// The package is pure: no I/O of its own and no goroutine. A Masker may be used
// from any goroutine; its one lock guards the known values. A Writer belongs to
// one goroutine at a time.
package mask
