package mask

import "strings"

// named remembers a key that was given as a name, until its value comes.
type named struct {
	need  need
	lines int // how many more lines it lasts
}

// namedLines is how far a value may be from its name.
const namedLines = 5

func (n *named) age() {
	n.lines--
	if n.lines <= 0 {
		*n = named{}
	}
}

// isGivenAsName tells `name: PASSWORD` and `key="password"` from a sentence with those words.
func (l *line) isGivenAsName(k key, closed int) bool {
	return closed > k.end || closed == len(l.text) || l.at(closed) == '<' || l.at(closed) == ','
}

func (l *line) rememberNamed(k key, closed int) {
	l.memory.named = named{need: k.need, lines: namedLines}
	if l.at(closed) == '>' {
		l.findElementText(closed+1, k.need) // <property name="password">...</property>
	}
}

// forgetNamed notes that another entry starts at i.
func (l *line) forgetNamed(i int) {
	if l.memory.named.need != noSecret && !letter[l.at(i+len("name"))] && l.at(i-1) != '/' {
		l.memory.named = named{}
	}
}

// findNamedValue finds the value after the label at i, if its name was a key.
func (l *line) findNamedValue(i int) {
	n := l.memory.named.need
	if n == noSecret {
		return
	}
	end := l.while(i+1, letter)
	sign := l.while(l.while(end, keyCloser), blank)
	switch l.at(sign) {
	case '>':
		l.findElementText(sign+1, n)
	case ':', '=':
		k := key{start: i, end: end, need: n}
		start := l.while(sign+1, blank)
		if !l.beginBlock(k, start) {
			l.findValue(k, start, n)
		}
	default:
		return
	}
	l.memory.named = named{}
}

// A block is the lines below a key that hold its value, or a list of values.
type block struct {
	need   need
	lines  int // how many more lines it may have
	column int // its lines start to the right of this
}

const maxBlockLines = 256

// announcements say that a secret stands alone on one of the next lines: in Jenkins's log, and for OpenVPN.
var announcements = []string{"following password", "<auth-user-pass>"}

func (l *line) expectSecret(int) {
	l.memory.block = block{need: needMixed, lines: 2, column: -1}
}

// beginBlock reports whether the value of k, which would start at i, is on the next lines.
func (l *line) beginBlock(k key, i int) bool {
	rest := strings.TrimRight(l.text[i:min(len(l.text), i+len("|-  "))], blanks)
	b := block{need: k.need, lines: maxBlockLines, column: l.back(k.start, quote)}
	switch rest {
	case "|", "|-", "|+", ">", ">-":
	case "", "[", `\`, "(":
		b.need = min(b.need, needMixed)
	default:
		return l.findInList(k, i)
	}
	l.memory.block = b
	return true
}

// findInList finds the values in `keys = ["...", "..."]`, and reports whether there is such a list.
func (l *line) findInList(k key, i int) bool {
	if l.at(i) != '[' {
		return false
	}
	for at := i; ; {
		v, found := l.readQuoted(l.while(at+1, blank))
		if !found {
			return at > i
		}
		l.findValue(k, l.while(at+1, blank), min(k.need, needMixed))
		at = v.after
		if l.at(at) != ',' {
			return true
		}
	}
}

func (l *line) continueBlock() {
	b := l.memory.block
	if b.need == noSecret {
		return
	}
	start := l.contentStart()
	if start == len(l.text) && b.column < 0 {
		return
	}
	l.memory.block = block{}
	if l.has(start, "- ") {
		start += len("- ")
	}
	v := l.readValue(key{start: start, end: start}, start)
	if b.need == needAny && !v.quoted {
		v.end = l.back(len(l.text), blank)
		v.after = v.end
	}
	if start <= b.column || v.start >= v.end || !l.endsStatement(v.after) {
		return
	}
	text := l.text[v.start:v.end]
	if !v.quoted && (strings.HasSuffix(text, ":") || strings.Contains(text, ": ")) || strings.HasPrefix(text, "$ANSIBLE") {
		return
	}
	if b.need.accepts(text) {
		l.add(v.start, v.end)
	}
	b.lines--
	if b.lines > 0 {
		l.memory.block = b
	}
}

// A dataKind says which map of a Kubernetes Secret the next lines may belong to.
// kubectl prints the map before the object's kind, so the values have to tell.
type dataKind struct {
	encoded bool // "data", in base64
	plain   bool // "stringData"
	column  int
}

// beginData notes the map whose name has "data" at i, and reads it if it is on this line.
func (l *line) beginData(i int) {
	end := i + len("data")
	colon := l.while(end, keyCloser)
	if l.at(colon) != ':' {
		return
	}
	start := l.back(i, identifierByte)
	name := l.text[start:end]
	if name != "data" && name != "stringData" || dotted[l.at(start-1)] && start != l.contentStart() {
		return
	}
	kind := dataKind{encoded: name == "data", plain: name != "data", column: l.back(start, quote)}
	next := l.while(colon+1, blank)
	if next == len(l.text) || l.text[next:] == "{" {
		l.memory.data = kind
		return
	}
	for l.at(next) == '{' || l.at(next) == ',' {
		next = l.findEntry(kind, l.while(next+1, blank))
	}
}

func (l *line) continueData() {
	kind := l.memory.data
	if !kind.encoded && !kind.plain {
		return
	}
	if l.contentStart() <= kind.column {
		l.memory.data = dataKind{}
		return
	}
	l.findEntry(kind, l.contentStart())
}

// findEntry judges the "name: value" at i, and returns its end.
func (l *line) findEntry(kind dataKind, i int) int {
	start := l.while(i, keyCloser)
	end := l.while(start, dotted)
	colon := l.while(end, keyCloser)
	if end == start || end-start > maxKey || l.at(colon) != ':' {
		return len(l.text)
	}
	v := l.readValue(key{start: start, end: end}, l.while(colon+1, blank))
	words := splitKey(nil, l.text[start:end])
	if len(words) == 0 || publicEntries[words[len(words)-1]] {
		return v.after
	}
	text := l.text[v.start:v.end]
	if kind.plain && needNonName.accepts(text) || kind.encoded && isEncodedSecret(text) {
		l.add(v.start, v.end)
	}
	return v.after
}

func isEncodedSecret(text string) bool {
	if len(text) < minNonName || len(text)%4 != 0 || !base64Byte.all(text) {
		return false
	}
	decoded := decodeText(text)
	if decoded == "" {
		return strings.ContainsAny(text, "+/=") && needRandom.accepts(text)
	}
	return strings.Contains(decoded, privateLabel) || !hasAnyPrefix(decoded, "-----BEGIN", "ssh-")
}
