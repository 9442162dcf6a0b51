package mask

import (
	"slices"
	"strings"
)

const (
	maxKey      = 128 // bytes in a key
	maxKeyWords = 16
)

// A key is a name that says its value is a secret.
type key struct {
	start int
	end   int
	need  need
	last  string // its last word, in lower case
	bare  bool   // it has no other word
	flag  bool   // it is an option of a command
	env   bool   // it is in capitals, as variables of the environment are
}

// findAfterKey looks for the value of the key that has a cue at i.
func (l *line) findAfterKey(i int) {
	if i < l.keyEnd {
		return
	}
	start := l.back(i, dotted)
	l.keyEnd = l.while(i, dotted)
	if l.keyEnd-start > maxKey || !mayFollowKey[l.at(l.keyEnd)] || l.has(start-1, maskPrefix) {
		return
	}
	k := l.readKey(start, l.keyEnd)
	if k.need != noSecret {
		l.findValueOf(k)
	}
}

var mayFollowKey = bytesOf(blanks + quoting + "=:\\]><%&(\n\x00")

func (l *line) readKey(start, end int) key {
	name := l.text[start:end]
	k := key{start: start, end: end, flag: name[0] == '-' && l.at(start-1) != '\n' || l.has(start, "--")}
	k.env = envNameByte.all(name[strings.LastIndexAny(name, "-.")+1:])
	var room [maxKeyWords]string
	words := splitKey(room[:0], name)
	for len(words) > 1 && (keyAfterwords[words[len(words)-1]] || digit.all(words[len(words)-1])) {
		words = words[:len(words)-1]
	}
	if len(words) == 0 || strings.HasSuffix(name, ".") {
		return k
	}
	k.last = strings.TrimRight(words[len(words)-1], digits)
	k.bare = len(words) == 1
	if k.bare && !k.flag && l.at(start-1) == ' ' {
		// "API key" and "Public key" are keys of two words.
		before := l.text[l.back(start-1, alnum) : start-1]
		if n, found := needOfPair(strings.ToLower(before), k.last); found && k.last == "key" {
			k.need = n
			k.bare = false
			return k
		}
	}
	k.need = needOfKey(words)
	return k
}

// splitKey appends the words of a key in lower case: dbPassword, DB_PASSWORD and db.password have the same.
func splitKey(words []string, name string) []string {
	lowered := strings.ToLower(name)
	start := 0
	for i := 0; i <= len(name); i++ {
		joint := i == len(name) || !alnum[name[i]]
		if !joint && !startsHump(name, i) {
			continue
		}
		if i > start {
			words = append(words, lowered[start:i])
		}
		start = i
		if joint {
			start++
		}
	}
	return words
}

func startsHump(name string, i int) bool {
	if i == 0 || !upper[name[i]] {
		return false
	}
	return lower[name[i-1]] || i+1 < len(name) && lower[name[i+1]]
}

func needOfKey(words []string) need {
	last := strings.TrimRight(words[len(words)-1], digits)
	if len(words) > 1 {
		if n, found := needOfPair(words[len(words)-2], last); found {
			return n
		}
	}
	if n := needOfWord(last); n != noSecret || aboutWords[last] {
		return n
	}
	// PASSWORD_REPLICA and API_KEY_STRIPE say first what they are.
	for i, word := range words[:len(words)-1] {
		if needOfWord(word) >= needNonName || i > 0 && word == "key" && words[i-1] == "api" {
			return needMixed
		}
	}
	return noSecret
}

func needOfPair(before, last string) (need, bool) {
	for _, pair := range keyPairs {
		if pair.last[last] && pair.before[before] {
			return pair.need, true
		}
	}
	return noSecret, false
}

func needOfWord(word string) need {
	for _, ending := range keyEndings {
		if ending.whole[word] || hasAnySuffix(word, ending.suffix...) {
			return ending.need
		}
	}
	return noSecret
}

var (
	keyCloser = bytesOf(quoting + `\]`)

	// assignments are in the order in which they are tried.
	assignments = []string{"=>", ":=", "?=", "::", "=", ":", "%3D", "%3d", "%22%3A%22", "&quot;:"}
)

// findValueOf finds the value that follows a key, in whichever syntax.
func (l *line) findValueOf(k key) {
	if l.at(k.end) == '>' && l.findInElement(k) {
		return
	}
	closed := l.while(k.end, keyCloser)
	next := l.while(closed, space)
	if number := l.while(next, digit); l.has(number, ": ") {
		next = number // "Unseal Key 1: ..."
	}
	if l.has(next, "==") {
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
	case sign == "=" && i == k.end && start > after && !l.startsStatement(k.start):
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
	value := l.readValue(k, start)
	single := start == k.end+1
	if k.last == "cookie" {
		l.findCookies(start)
	}
	switch {
	case l.at(start) == '-' || l.at(k.start-1) == '/':
		return
	case k.flag && single && (l.has(k.start, "--") || value.quoted):
	case k.flag:
		n = min(n, needMixed)
	case l.startsDirective(k) && l.endsStatement(value.after) && (value.quoted || !l.isComment()):
		if k.bare && k.last != "password" && needOfWord(k.last) < needAny && !value.quoted {
			n = min(n, needMixed)
		}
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
	return !k.bare && directiveWords[before]
}

var directiveWords = wordsOf(`env setenv set option header param`)

func (l *line) isComment() bool {
	start := l.contentStart()
	return l.has(start, "# ") || l.has(start, "// ") || l.has(start, "; ")
}

// afterLinkingWords skips the words in "password is ..." and "password for root: ...".
func (l *line) afterLinkingWords(i int) int {
	const maxWords = 5
	if !l.has(i, "is") && !l.has(i, "for ") && !l.has(i, "set to") && !l.has(i, "was ") {
		return i
	}
	end := i
	for range maxWords {
		start := l.while(end, blank)
		end = l.until(start, blank)
		word := l.text[start:end]
		if word == "is" || word == "to" || strings.HasSuffix(word, ":") {
			return l.while(end, blank)
		}
	}
	return i
}

// findInElement finds the value in <password>...</password>.
func (l *line) findInElement(k key) bool {
	if l.at(k.start-1) != '<' && l.at(k.start-1) != ':' {
		return false
	}
	l.findElementText(k.end+1, k.need)
	return true
}

func (l *line) findElementText(start int, n need) {
	closer := "</"
	if l.has(start, "<![CDATA[") {
		start += len("<![CDATA[")
		closer = "]]>"
	}
	if start == len(l.text) {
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
