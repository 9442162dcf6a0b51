package mask

import "strings"

// maxUserInfo is the longest "user:password" in a URL.
const maxUserInfo = 4 << 10

var (
	endOfAuthority = bytesOf(blanks + quoting + "<>\\\x00")
)

// examplePasswords stand in the URLs of manuals, and beside a token.
var examplePasswords = wordsOf(`password passwd x-oauth-basic`)

// findInURL finds the password, or the token that stands for a user, after the "://" at i.
func (l *line) findInURL(i int) {
	start := i + len("://")
	rest := l.text[start:l.until(start, endOfAuthority)]
	rest, _, _ = strings.Cut(rest[:min(len(rest), maxUserInfo)], "://")
	size := userInfoSize(rest)
	if size < 0 {
		return
	}
	user, password, _ := strings.Cut(rest[:size], ":")
	if needAny.accepts(password) && !examplePasswords[password] {
		l.add(start+len(user)+1, start+size)
	} else if needRandom.accepts(user) && urlSafe.all(user) {
		l.add(start, start+len(user))
	}
	l.skipTo = max(l.skipTo, start+size)
}

// userInfoSize returns the place of the @ before the host, or -1. People leave
// the @, / and # of a password unescaped, and programs often accept that.
func userInfoSize(url string) int {
	first := strings.IndexByte(url, '@')
	if first < 0 {
		return -1
	}
	user, password, _ := strings.Cut(url[:first], ":")
	afterPort := strings.TrimLeft(password, digits)
	isPort := len(afterPort) < len(password) && hasAnyPrefix(afterPort, "/", "?", ",") && !isRandom(password)
	if strings.ContainsAny(user, "/?[") || isPort {
		return -1
	}
	authority, _, _ := strings.Cut(url[first:], "/")
	if host, query, _ := strings.Cut(authority, "?"); strings.Contains(query, "=") {
		authority = host
	}
	return first + strings.LastIndexByte(authority, '@')
}

// afterScheme returns the place after the "Bearer " or the like at i.
func (l *line) afterScheme(i int) (int, bool) {
	end := l.while(i, urlSafe)
	if l.at(end) != ' ' || !schemes[strings.ToLower(l.text[i:end])] {
		return i, false
	}
	return end + 1, true
}

// findAfterScheme finds credentials after a "Bearer" or "Basic" that no header's name comes before.
func (l *line) findAfterScheme(i int) {
	start, found := l.afterScheme(i)
	if l.hasFold(i, "bearer%20") {
		start = i + len("bearer%20")
		found = true
	}
	if found {
		l.findCredentials(start, needRandom)
	}
}

var credentialByte = bytesOf(alnums + "-_.+/=~|:%")

func (l *line) findCredentials(start int, n need) {
	end := l.while(start, credentialByte)
	text := l.text[start:end]
	if l.at(end-1) == '=' && quote[l.at(end)] && alnum[l.at(end+1)] {
		return // a parameter, as in realm="..."
	}
	isLogin := len(text) >= minNonName && strings.Contains(decodeText(text), ":")
	if isLogin || n.accepts(text) || n == needMixed && len(text) >= minRandom && needAny.accepts(text) {
		l.take(start, end)
	}
}

var (
	endOfCookie     = bytesOf(blanks + quoting + ";,\\")
	beforeCookies   = bytesOf(quoting + `\[`)
	cookieAttribute = wordsOf(`path domain expires max-age samesite`)
)

// findCookies finds the values in "a=1; b=2" that could identify a session.
func (l *line) findCookies(i int) {
	i = l.while(i, beforeCookies)
	for {
		equals := l.while(i, dotted)
		if equals == i || l.at(equals) != '=' || l.at(equals+1) == '=' {
			return
		}
		name := strings.ToLower(l.text[i:equals])
		v, found := l.readQuoted(equals + 1)
		if !found {
			end := l.until(equals+1, endOfCookie)
			v = value{start: equals + 1, end: end, after: end}
		}
		if v.start == v.end && l.at(v.after) != ';' {
			return
		}
		text := l.text[v.start:v.end]
		n := needMixed
		if namesSecret(name) || containsAny(name, "sess", "sid") {
			n = needNonName
		}
		if !cookieAttribute[name] && (n.accepts(text) || len(text) >= minUnbroken && !isStandIn(text)) {
			l.add(v.start, v.end)
		}
		l.skipTo = max(l.skipTo, v.after)
		if l.at(v.after) != ';' {
			return
		}
		i = l.while(v.after+1, blank)
	}
}
