package mask

import "strings"

// isCode reports whether a bare value is an expression of a program.
func (l *line) isCode(k key, v value) bool {
	text := l.text[v.start:v.end]
	operand := strings.TrimLeft(text, "&*!([$@:")
	nameEnd := codeNameByte.leading(operand)
	name := operand[:nameEnd]
	switch {
	case l.at(v.start) == '`' || l.file == sourceFile && l.at(k.end) != '=':
		return true
	case strings.HasPrefix(text, "[") && strings.HasPrefix(strings.TrimLeft(text[1:], digits), "]"):
		return true
	case letter.all(name) && name != "" && strings.HasPrefix(operand[nameEnd:], "(") && passwordSign.count(text) == 0:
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
	case l.has(k.end, " :="), hasAnyPrefix(l.text[k.start:k.end], "self.", "this."), len(name) < len(l.text[v.start:v.end]):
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
