package mask

import "strings"

// A value is the text after a key or an option, without its quotes.
type value struct {
	start  int
	end    int
	after  int // past the closing quote
	quoted bool
}

// findValue masks the value of k that starts at i, if it meets the need.
func (l *line) findValue(k key, i int, n need) {
	if i < l.skipTo {
		return
	}
	v := l.readValue(k, i)
	if start, found := l.afterScheme(v.start); found {
		l.findCredentials(start, needMixed)
		return
	}
	text := l.text[v.start:v.end]
	switch {
	case isNoise(text):
	case strings.HasPrefix(text, "${"):
		l.findDefault(v.start, n)
		return
	case loginKeys[k.last] && l.findInLogin(v):
		return
	case !v.quoted && l.isCode(k, v):
		l.findFallback(v.start, n)
		return
	case !v.quoted && n >= needNonName && l.findWords(k, v):
		return
	case v.quoted && l.isLabel(k, text):
		return
	case k.bare && k.last == "key" && isUUID(text) && !l.inQuery(k.start):
		return
	case k.env && !k.bare && n == needNonName:
		n = needAny
	}
	if n.accepts(text) {
		l.take(v.start, v.end)
	}
}

// findInLogin finds the password in "user:password", and reports whether v is such.
func (l *line) findInLogin(v value) bool {
	colon := l.while(v.start, lower)
	if colon == v.start || colon >= v.end || l.at(colon) != ':' || isStandIn(l.text[v.start:v.end]) {
		return false
	}
	if needNonName.accepts(l.text[colon+1 : v.end]) {
		l.take(colon+1, v.end)
	}
	return true
}

// readValue returns the value that starts at i, quoted or bare.
func (l *line) readValue(k key, i int) value {
	if strings.IndexByte("bNru@", l.at(i)) >= 0 && quote[l.at(i+1)] {
		i++ // b"..."
	}
	if v, found := l.readQuoted(i); found {
		return v
	}
	end := l.endOfBare(k, i)
	return value{start: i, end: end, after: end}
}

// readQuoted reads a value in quotes, which may themselves be escaped.
func (l *line) readQuoted(i int) (value, bool) {
	opening := l.while(i, backslash)
	escapes := opening - i
	mark := l.at(opening)
	if l.has(i, "&quot;") {
		start := i + len("&quot;")
		end := max(start, l.index(start, "&quot;"))
		return value{start: start, end: end, after: end, quoted: true}, true
	}
	if mark == '`' && escapes == 0 {
		// Around a command this is a substitution; around a password, the quote of Go and Gitea.
		end := l.until(opening+1, endOfWord)
		found := l.at(end) == '`' && isMixed(l.text[opening+1:end])
		return value{start: opening + 1, end: end, after: end + 1, quoted: true}, found
	}
	if !quote[mark] || mark == '`' {
		return value{}, false
	}
	start := opening + 1
	if l.at(start) == mark && l.at(start+1) == mark {
		start += 2 // three quotes
	}
	for from := start; ; {
		end := l.index(from, string(mark))
		if end < 0 {
			// The line was cut short, or the quote closes an earlier string.
			end = l.until(start, endOfWord)
			if !isMixed(l.text[start:end]) {
				end = start
			}
			return value{start: start, end: end, after: end, quoted: true}, true
		}
		from = end + 1
		slashes := end - l.back(end, backslash)
		if mark == '\'' && l.at(from) == mark && end > start && alnum[l.at(from+1)] {
			from++ // SQL and YAML double a quote
		} else if slashes%(2*escapes+2) == escapes {
			return l.betweenQuotes(start, end-escapes, from), true
		}
	}
}

// betweenQuotes gives an empty value for the code between two strings: "password=" + x + "...".
func (l *line) betweenQuotes(start, end, after int) value {
	text := l.text[start:end]
	spaced := hasAnyPrefix(text, " ", ")", ",", ";", "+", ".", "]", "}") && strings.Contains(text, " ")
	joined := strings.HasPrefix(text, ".$") || strings.HasPrefix(text, "+") && strings.HasSuffix(text, "+")
	if (spaced || joined) && !isNoise(text) {
		end = start
	}
	return value{start: start, end: end, after: after, quoted: true}
}

// endOfBare returns the end of a value without quotes. Passwords hold any sign,
// so one ends the value only where it plainly belongs to the text around it.
func (l *line) endOfBare(k key, start int) int {
	listSign := l.at(k.start - 1)
	if l.inQuery(k.start) {
		listSign = '&'
	}
	if l.back(k.start, blank) == k.start-1 && l.at(k.start-2) == ';' {
		listSign = ';'
	}
	alone := l.startsStatement(k.start)
	if alone {
		listSign = 0
	}
	end := start
	for end < len(l.text) && !l.endsBare(end, listSign, alone) {
		c := l.text[end]
		partsPairs := c == ';' || (c == '&' || c == ',') && !k.env && !alone
		if partsPairs && l.startsPair(end+1) {
			break
		}
		if l.at(k.end) == '%' && (l.has(end, "%26") || l.has(end, "%22")) {
			break
		}
		end++
	}
	l.work += end - start
	return start + len(trimClosers(l.text[start:end], alone && l.at(k.end) == '='))
}

func (l *line) endsBare(i int, listSign byte, alone bool) bool {
	switch c := l.text[i]; c {
	case '&', ';', ',':
		return c == listSign || l.has(i, "&&")
	case '"', '\'', '`':
		return !alone && !alnum[l.at(i+1)]
	case '\\':
		return !alone && strings.IndexByte(`nrt"'\`, l.at(i+1)) >= 0 || l.has(i, `\u00`)
	case '<':
		return l.at(i+1) == '/'
	case '\x1b':
		return true
	default:
		return space[c]
	}
}

// startsPair reports whether "name=" or "Some Name=" starts at i.
func (l *line) startsPair(i int) bool {
	end := l.while(i, urlSafe)
	if upper[l.at(i)] && l.at(end) == ' ' && upper[l.at(end+1)] && l.at(i-1) == ';' {
		end = l.while(end+1, letter)
	}
	return letter[l.at(i)] && l.at(end) == '=' && !isRandom(l.text[i:end])
}

// inQuery reports whether the key at i is in the query of a URL.
func (l *line) inQuery(i int) bool {
	return l.at(i-1) == '?' || l.at(i-1) == '&' || l.has(i-len("&amp;"), "&amp;")
}

// trimClosers drops the punctuation of the surrounding text from the end of a bare value.
func trimClosers(text string, wholeLine bool) string {
	if wholeLine || strings.ContainsAny(text, "([{<") {
		return strings.TrimRight(text, ";,")
	}
	return strings.TrimRight(text, ";,)]}>")
}

// findWords deals with a bare value that other words follow. It reports whether
// they are a passphrase, which it masks, or a message.
func (l *line) findWords(k key, v value) bool {
	if !blank[l.at(v.end)] || l.endsStatement(v.end) {
		return false
	}
	end := l.back(l.while(v.start, passphraseByte), blank)
	text := l.text[v.start:max(end, v.start)]
	assigned := v.start > l.while(k.end, blank)
	spaced := assigned && blank[l.at(v.start-1)]
	mixed := isMixed(l.text[v.start:v.end])

	// After PASSWORD=word comes a command, unless quotes hold the whole.
	isConfig := assigned && (spaced || !k.env || k.last == "passphrase") && !k.flag
	fillsLine := isConfig && l.startsStatement(k.start) && !l.isComment() && l.endsStatement(end)
	fillsQuotes := k.env && !mixed && l.at(k.start-1) == '"' && l.at(end) == '"'
	if (fillsLine || fillsQuotes) && k.need == needAny && !hasPlainWord(text) && needAny.accepts(text) {
		l.take(v.start, end)
		return true
	}
	// "password: hunter user: kim" is neither.
	nextIsKey := strings.IndexByte(":=", l.at(end)) >= 0 && strings.Count(text, " ") == 1
	return spaced && !mixed && !nextIsKey
}

var passphraseByte = bytesOf(alnums + " -_.!@$%&*?")

func hasPlainWord(text string) bool {
	for word := range strings.FieldsSeq(strings.ToLower(text)) {
		if plainWords[word] || credentialNouns[word] {
			return true
		}
	}
	return false
}

func isUUID(text string) bool {
	return len(text) == 36 && strings.Count(text, "-") == 4 && hexDigit.count(text) == 32
}
