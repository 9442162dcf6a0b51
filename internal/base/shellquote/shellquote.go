// Package shellquote writes words so that a shell reads them as they are.
package shellquote

import "strings"

// plainBytes mean themselves to every shell, anywhere in a word.
const plainBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./"

// POSIX shells and fish disagree about a backslash inside single quotes, so
// it is written outside them, as a single quote must be.
var escapes = strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`)

// Quote makes each word one literal word, in POSIX shells and in fish alike,
// and joins them with spaces.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quoteWord(word)
	}
	return strings.Join(quoted, " ")
}

func quoteWord(word string) string {
	if word != "" && strings.Trim(word, plainBytes) == "" {
		return word
	}
	return "'" + escapes.Replace(word) + "'"
}
