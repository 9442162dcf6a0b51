package readonly

import "strings"

// A walk is a recursive read that is made to leave out the Exclusions. This file
// has what the walks of find and grep share.

// canWalk reports whether a script of ours can run where the command does.
func (a *arguments) canWalk() bool {
	inner, _ := a.innerProver("")
	return inner.unguardable == ""
}

// ownScript returns the text for a shell that has the guards' functions, and
// runs one of our own scripts after the assignments of its variables.
func (a *arguments) ownScript(assignments, source string) string {
	return a.adopt(script{body: assignments + commentOrIndent.ReplaceAllString(source, ""), guarded: true})
}

// setList assigns words that have no newline to a variable, one a line.
func setList(variable string, words []string) string {
	return variable + "=" + quote(strings.Join(words, "\n")) + "\n"
}

// AnyMatches returns the words of find's expression "test glob -o test glob ...".
// No word has a newline: in a glob, a ? stands for it.
func AnyMatches(test string, globs []string) []string {
	var words []string
	for i, glob := range globs {
		if i > 0 {
			words = append(words, "-o")
		}
		words = append(words, test, portableGlob.Replace(glob))
	}
	return words
}

// Go escapes a - in a class. In musl's classes a backslash is itself, but all take a - at the end.
var portableGlob = strings.NewReplacer(`\-]`, `-]`, "\n", "?")
