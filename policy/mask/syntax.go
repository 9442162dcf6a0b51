package mask

import (
	"slices"
	"strings"
)

var (
	keyCloser = bytesOf(quoting + `\]`)

	// assignments are in the order in which they are tried.
	assignments = []string{"=>", ":=", "?=", "::", "=", ":", "%3D", "%3d", "%22%3A%22", "&quot;:"}
)

// findValueOf finds the value that follows a key, in whichever syntax.
func (l *line) findValueOf(k key) {
	if l.findInElement(k) {
		return
	}
	closed := l.while(k.end, keyCloser)
	next := l.while(closed, space)
	if number := l.while(next, digit); l.has(number, ": ") {
		next = number // "Unseal Key 1: ..."
	}
	if l.has(next, "==") || l.has(next, "://") {
		return
	}
	i := slices.IndexFunc(assignments, func(sign string) bool { return l.has(next, sign) })
	switch {
	case i >= 0:
		l.findAssigned(k, assignments[i], next)
	case nameLabels[strings.ToLower(l.wordBefore(k.start))] && !k.flag && l.isGivenAsName(k, closed):
		l.rememberNamed(k, closed)
	case closed > k.end && l.at(next) == ',':
		l.findNextArgument(k, next+1)
	case l.at(k.end) == '(' && quote[l.at(k.end+1)] && k.need == needAny:
		l.findValue(k, k.end+1, needMixed) // setPassword("...")
	case closed > k.end && l.has(closed, ";s:"):
		l.findValue(k, l.while(closed+len(";s:"), digit)+1, k.need) // serialized by PHP
	case next > closed && l.has(next, "| ") && !k.flag:
		l.findValue(k, l.while(next+1, blank), min(k.need, needMixed)) // a table's next cell
	case next == len(l.text) && k.flag:
		l.memory.block = block{need: min(k.need, needMixed), lines: 1}
	case next > closed:
		l.findAfterBlank(k, next)
	}
}

// findAssigned finds the value after the sign at i.
func (l *line) findAssigned(k key, sign string, i int) {
	after := i + len(sign)
	start := l.while(after, blank)
	n := k.need
	keyQuoted := i > k.end && keyCloser[l.at(k.end)]
	switch {
	case sign == "=" && i == k.end && start > after && (!l.startsStatement(k.start) || l.startsPair(start)):
		return // "password= user=kim"
	case sign == "::":
		n = min(n, needMixed) // base64 in LDIF, or a scope in code
		if start == after {
			return
		}
	case sign == ":" && start == after && !keyQuoted && !quote[l.at(start)] && start < len(l.text):
		n = min(n, needMixed) // also a path before grep's colon, or a part of a longer name
		if l.at(k.start-1) == '/' && strings.ContainsAny(l.text[start:l.until(start, space)], ":=") {
			return
		}
	case sign == ":" && l.at(k.start-1) == '/':
		n = min(n, needMixed) // "cat: /etc/passwd: ..."
	case sign == ":" && k.bare && k.last == "pass" && k.env:
		return // a test's verdict
	case k.bare && k.last == "pass" && digit[l.at(start)]:
		n = needNonName // or a count
	}
	if strings.HasSuffix(k.last, "cookie") || k.last == "cookies" {
		l.findCookies(start)
	}
	if !l.beginBlock(k, start) {
		l.findValue(k, l.afterType(start), n)
	}
}

// afterType skips the type in `password: str = "..."`.
func (l *line) afterType(i int) int {
	end := l.while(i, letter)
	if end > i && l.has(end, " = ") && quote[l.at(end+3)] {
		return end + len(" = ")
	}
	return i
}

// findNextArgument finds the value in define('PASSWORD', '...') and ["--password", "..."].
func (l *line) findNextArgument(k key, i int) {
	start := l.while(i, blank)
	opener := l.at(l.back(k.start, beforeValue) - 1)
	caller := strings.ToLower(l.wordBefore(max(0, l.back(k.start, beforeValue)-1)))
	switch {
	case start == len(l.text) && k.flag:
		l.memory.block = block{need: k.need, lines: 1}
	case !quote[l.at(l.while(start, backslash))]:
	case k.flag, opener == '(' && caller == "define":
		l.findValue(k, start, k.need)
	case opener == '(' && containsAny(caller, "env", "get", "fetch") && k.env:
		l.findValue(k, start, k.need)
	case opener == '(':
		l.findValue(k, start, min(k.need, needMixed))
	}
}

// findAfterBlank finds the value in "requirepass ..." and "--password ...". A
// sentence has the same form, so the less sure the place, the more is needed.
func (l *line) findAfterBlank(k key, start int) {
	n := k.need
	if n == needRandom && !quote[l.at(start)] && l.until(start, blank)-start < minRandom {
		return
	}
	value := l.readValue(k, start)
	single := start == k.end+1
	if k.last == "cookie" {
		l.findCookies(start)
	}
	switch {
	case l.at(start) == '-' || l.at(k.start-1) == '/':
		return
	case !value.quoted && isEnglish(l.text[value.start:value.end]):
		return
	case k.flag && single && (l.has(k.start, "--") || value.quoted || n == needAny):
	case k.flag:
		n = min(n, needMixed)
	case l.startsDirective(k) && l.endsStatement(value.after) && (value.quoted || !l.isComment()):
		if k.bare && (n < needAny || k.last == "pass" || k.last == "pwd") && !value.quoted {
			n = min(n, needMixed)
		}
	case n == needAny && value.quoted && single && l.at(value.start) != ' ' && k.last != "pass":
	case n == needAny && (k.last != "pass" || !k.bare), k.last == "authorization":
		n = needMixed
		start = l.afterLinkingWords(start)
	case n >= needNonName || !k.bare && l.endsStatement(value.after):
		n = needRandom
		start = l.afterLinkingWords(start)
	default:
		return
	}
	l.findValue(k, start, n)
}

// startsDirective reports whether k is first in its statement, or follows a word such as ENV.
func (l *line) startsDirective(k key) bool {
	if l.startsStatement(k.start) {
		return true
	}
	before := strings.ToLower(l.wordBefore(k.start))
	return directiveWords[before] && (!k.bare || before == "option")
}

var directiveWords = wordsOf(`env setenv set option header param`)

func (l *line) isComment() bool {
	start := l.contentStart()
	return l.has(start, "# ") || l.has(start, "// ") || l.has(start, "; ")
}

// afterLinkingWords skips the words in "password is ..." and "password for root: ...".
func (l *line) afterLinkingWords(i int) int {
	const maxWords = 8
	if !hasAnyPrefix(l.text[i:], "is", "for ", "to ", "set to", "was ", "has been ") {
		return i
	}
	start := i
	for range maxWords {
		end := l.until(start, blank)
		word := l.text[start:end]
		start = l.while(end, blank)
		if word != "is" && word != "to" && !strings.HasSuffix(word, ":") {
			continue
		}
		if v := l.argumentAt(start); isMixed(l.text[v.start:v.end]) {
			return start
		}
	}
	return i
}

// findInElement finds the value in <password>...</password>.
func (l *line) findInElement(k key) bool {
	opened := l.at(k.start-1) == '<' || l.at(k.start-1) == ':' && l.at(l.back(k.start-1, letter)-1) == '<'
	if !opened || l.at(k.end) != '>' && l.at(k.end) != ' ' {
		return false
	}
	end := l.index(k.end, ">")
	if end < 0 || l.at(end-1) == '/' {
		return false
	}
	l.findElementText(end+1, k.need)
	return true
}

func (l *line) findElementText(start int, n need) {
	closer := "</"
	if l.has(start, "<![CDATA[") {
		start += len("<![CDATA[")
		closer = "]]>"
	}
	if start == len(l.text) && l.memory.block.need == noSecret {
		l.memory.block = block{need: min(n, needMixed), lines: 1}
	}
	end := l.index(start, closer)
	if end < 0 || l.at(start) == '<' {
		return
	}
	// Jenkins keeps its encrypted values in braces.
	if n.accepts(strings.Trim(l.text[start:end], "{}")) && !l.has(start, "{{") && !l.has(start, "${") {
		l.take(start, end)
	}
}
