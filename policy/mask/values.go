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
	case strings.HasPrefix(text, "${"):
		l.findDefault(v.start, n)
		return
	case !v.quoted && l.isCode(k, v):
		l.findFallback(v.start, n)
		return
	case !v.quoted && n >= needNonName && !isMixed(text) && l.findWords(k, v):
		return
	case v.quoted && l.isLabel(k, text):
		return
	case k.bare && k.last == "key" && isUUID(text) && l.at(k.start-1) != '?' && l.at(k.start-1) != '&':
		return
	case k.env && !k.bare && n == needNonName:
		n = needAny
	}
	if n.accepts(text) {
		l.take(v.start, v.end)
	}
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
	if mark != '"' && mark != '\'' {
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
	if hasAnyPrefix(text, " ", ")", ",", ";", "+", ".", "]", "}") && strings.ContainsAny(text, " $") ||
		hasAnyPrefix(text, "+") && hasAnySuffix(text, "+") || text == "," {
		end = start
	}
	return value{start: start, end: end, after: after, quoted: true}
}

// endOfBare returns the end of a value without quotes. Passwords hold any sign,
// so one ends the value only where it plainly belongs to the text around it.
func (l *line) endOfBare(k key, start int) int {
	listSign := l.at(k.start - 1)
	if listSign == '?' || l.has(k.start-len("&amp;"), "&amp;") {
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
		if (l.text[end] == ';' || !k.env && !alone) && l.startsNextPair(end) || l.at(k.end) == '%' && l.has(end, "%2") {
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

// startsNextPair reports whether "&name=", ";Some Name=" or ",name=" starts at i.
func (l *line) startsNextPair(i int) bool {
	if strings.IndexByte("&;,", l.text[i]) < 0 {
		return false
	}
	end := l.while(i+1, identifierByte)
	if l.text[i] == ';' && l.at(end) == ' ' {
		end = l.while(end+1, identifierByte)
	}
	return end > i+1 && l.at(end) == '='
}

// trimClosers drops the punctuation of the surrounding text from the end of a bare value.
func trimClosers(text string, wholeLine bool) string {
	if wholeLine {
		return strings.TrimRight(text, ";,")
	}
	opened := strings.ContainsAny(text, "([{<")
	if opened {
		return strings.TrimRight(text, ";,")
	}
	return strings.TrimRight(text, ";,)]}>")
}

// isCode reports whether a bare value is an expression of a program.
func (l *line) isCode(k key, v value) bool {
	text := l.text[v.start:v.end]
	operand := strings.TrimLeft(text, "&*!([$@:")
	nameEnd := (&line{text: operand}).while(0, codeNameByte)
	name := operand[:nameEnd]
	switch {
	case l.at(v.start) == '`' || l.file == sourceFile && l.at(k.end) != '=':
		return true
	case name == "" || isRandom(name) || digit[name[0]]:
		return false
	case nameEnd < len(operand):
		opens := strings.IndexByte("([{<", operand[nameEnd]) >= 0
		return opens && !isRandom(operand) && (l.isCall(v, operand[nameEnd:]) || digit.count(operand) == 0)
	case k.env && l.at(k.end) == '=' || k.flag:
		return false
	case strings.ContainsAny(name, ".>") || strings.Contains(name, "::"):
		return digit.count(name) == 0 || namesSecret(name)
	case digit.count(name) > 0:
		return false
	}
	return l.isVariable(k, v, name)
}

var codeNameByte = bytesOf(alnums + "_.:->")

func (l *line) isCall(v value, arguments string) bool {
	return hasAnySuffix(arguments, ")", "]", "}", "(", "[", "{") || quote[l.at(v.end)] || l.at(v.end) == ',' ||
		strings.ContainsAny(arguments, quoting)
}

// isVariable reports whether a value of letters is the name of a variable.
func (l *line) isVariable(k key, v value, name string) bool {
	if strings.Contains(name, "-") {
		return false
	}
	inCode := strings.IndexByte(",;)}", l.at(v.end)) >= 0 && l.at(v.end+1) != '"' && !alnum[l.at(v.end+1)]
	compound := strings.Contains(name, "_") || changes(name) > 0
	switch {
	case l.has(k.end, " :="), len(name) < len(l.text[v.start:v.end]):
		return true
	case inCode:
		return compound || namesSecret(name) || l.at(v.end) != ';' && len(name) < minNonName
	case l.at(k.start-1) == '.' || strings.Contains(l.text[k.start:k.end], "."):
		return strings.EqualFold(name, k.last) || compound && namesSecret(name)
	}
	return compound && namesSecret(name) && l.at(k.end) != ':'
}

func namesSecret(name string) bool {
	return containsAny(strings.ToLower(name), "pass", "pw", "secret", "token", "key", "auth", "cred")
}

// isLabel reports whether a quoted value only names the secret: "password": "Password", PASSWORD_KEY = "db_password".
func (l *line) isLabel(k key, text string) bool {
	if digit.count(text) > 0 || !dotted.all(text) {
		return false
	}
	name := l.text[k.start:k.end]
	return text == "Password" || len(text) > len("password") && strings.EqualFold(text, name) ||
		k.last != "password" && !alnum.all(text) && hasAnySuffix(strings.ToLower(text), "_"+k.last, "."+k.last)
}

// findWords deals with a bare value that other words follow: a passphrase if it
// fills its statement, else a message. It reports whether the value was such.
func (l *line) findWords(k key, v value) bool {
	spaced := blank[l.at(v.start-1)] && v.start > l.while(k.end, blank)
	if !spaced && !(k.env && l.at(k.start-1) == '"') || l.endsStatement(v.end) || !blank[l.at(v.end)] {
		return false
	}
	end := l.back(l.while(v.start, passphraseByte), blank)
	text := l.text[v.start:max(end, v.start)]
	fills := spaced && l.startsStatement(k.start) && !l.isComment() && l.endsStatement(end)
	if !spaced {
		if l.at(end) != '"' {
			return false
		}
		fills = true
	}
	if fills && k.need == needAny && !hasPlainWord(text) && needAny.accepts(text) {
		l.take(v.start, end)
		return true
	}
	// "password: hunter user: kim" is neither.
	return spaced && strings.IndexByte(":=", l.at(end)) < 0 || strings.Count(text, " ") > 1
}

var passphraseByte = bytesOf(alnums + " -!")

func hasPlainWord(text string) bool {
	for word := range strings.FieldsSeq(strings.ToLower(text)) {
		if plainWords[word] || credentialNouns[word] {
			return true
		}
	}
	return false
}

// findDefault finds the value in ${PASSWORD:-...} and ${password:...}.
func (l *line) findDefault(i int, n need) {
	start := l.while(i+len("${"), dotted)
	switch {
	case l.has(start, ":-"), l.has(start, ":="):
		start += 2
	case l.at(start) == ':' && l.at(start+1) != '?' && l.at(start+1) != '+':
		start++
		n = min(n, needMixed)
	default:
		l.skipTo = max(l.skipTo, l.until(start, closingBrace))
		return
	}
	end := l.until(start, closingBrace)
	if v, found := l.readQuoted(start); found {
		start = v.start
		end = v.end
	}
	if n.accepts(l.text[start:end]) {
		l.add(start, end)
	}
	l.skipTo = max(l.skipTo, end)
}

var closingBrace = bytesOf("}")

// findFallback finds the value in `password = env.PASSWORD || "..."`.
func (l *line) findFallback(i int, n need) {
	at := l.while(l.until(i, blank), blank)
	for _, operator := range []string{"|| ", "?? ", "?: ", "or "} {
		if !l.has(at, operator) {
			continue
		}
		if v, found := l.readQuoted(at + len(operator)); found && n.accepts(l.text[v.start:v.end]) {
			l.add(v.start, v.end)
		}
	}
}

func isUUID(text string) bool {
	return len(text) == 36 && strings.Count(text, "-") == 4 && hexDigit.count(text) == 32
}
