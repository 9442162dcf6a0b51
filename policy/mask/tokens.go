package mask

import "strings"

// A shape is a kind of token or hash that is a secret wherever it stands.
type shape struct {
	prefixes string   // one of these words starts it
	body     *byteSet // and these bytes follow,
	min      int      // at least so many
}

var (
	upperAlnum = bytesOf(uppers + digits)
	cryptByte  = bytesOf(alnums + "./$=,+")
	scramByte  = bytesOf(alnums + "+/=$:.")
	pluginByte = bytesOf(alnums + "-_=")
)

var shapes = []shape{
	// Password hashes: crypt(3), Apache, PHP, Cisco, LDAP, PostgreSQL, Django, Werkzeug, GRUB.
	{prefixes: "$1$ $5$ $6$ $7$ $8$ $9$ $y$ $gy$ $2a$ $2b$ $2x$ $2y$ $apr1$ $md5$ $sha1$", body: cryptByte, min: 20},
	{
		prefixes: "$P$ $H$ $S$ $A$ $argon2 $scrypt$ $pbkdf2 $$apr1$$ $$2y$$ $$2a$$ $$2b$$ $$argon2",
		body:     cryptByte, min: 20,
	},
	{prefixes: "$pbkdf2-sha256$ $pbkdf2-sha512$ pbkdf2_sha256$ pbkdf2_sha1$", body: cryptByte, min: 20},
	{
		prefixes: "{SSHA} {SHA} {SMD5} {MD5} {SSHA256} {SSHA512} {SHA256} {SHA512} {PBKDF2_SHA256}",
		body:     base64Byte, min: 20,
	},
	{prefixes: "SCRAM-SHA-256$ pbkdf2:sha256: scrypt:32768: grub.pbkdf2.", body: scramByte, min: 40},
	{prefixes: "md5", body: hexDigit, min: 32},

	// Clouds.
	{prefixes: "AKIA ASIA", body: upperAlnum, min: 16},
	{prefixes: "AIza", body: urlSafe, min: 35},
	{prefixes: "ya29. GOCSPX- 1//0", body: dotted, min: 24},
	{prefixes: "dop_v1_ doo_v1_ dor_v1_ dapi", body: hexDigit, min: 32},
	{prefixes: "LTAI", body: alnum, min: 16},
	{prefixes: "HRKU- fo1_ fm2_ nfp_ sbp_ sb_secret_ pscale_tkn_ pscale_pw_ AVNS_ tskey-", body: urlSafe, min: 16},

	// Source hosts, CI and package registries.
	{prefixes: "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", body: identifierByte, min: 20},
	{
		prefixes: "glpat- glrt- gldt- glptt- glcbt- gloas- glft- glimt- glffct- glagent- glsoat- GR1348941",
		body:     dotted, min: 20,
	},
	{prefixes: "ATATT ATCTT ATBB", body: pluginByte, min: 24},
	{prefixes: "npm_ rubygems_ AKCp cmVmdGtu squ_ sqp_ sqa_ bkua_ pul-", body: alnum, min: 32},
	{prefixes: "pypi-AgE dckr_pat_ dckr_oat_ CCIPAT_", body: urlSafe, min: 20},

	// Secret stores and key files.
	{prefixes: "hvs. hvb. hvr. dp.st. dp.pt. dp.ct. ops_eyJ", body: dotted, min: 24},
	{prefixes: "AGE-SECRET-KEY-1", body: upperAlnum, min: 40},
	{prefixes: "SWMTKN-1- SWMKEY-1- sha256~", body: tokenByte, min: 32},

	// Services.
	{prefixes: "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp-", body: urlSafe, min: 20},
	{prefixes: "sk_live_ sk_test_ rk_live_ rk_test_ whsec_ shpat_ shpss_ shpca_ shppa_", body: alnum, min: 16},
	{prefixes: "sk-", body: urlSafe, min: 32},
	{prefixes: "hf_ gsk_ r8_ xai- pplx- lin_api_ ntn_ key-", body: alnum, min: 32},
	{prefixes: "SG.", body: dotted, min: 60},
	{prefixes: "xkeysib- xsmtpsib- sq0atp- sq0csp- PMAK- NRAK- figd_", body: urlSafe, min: 22},
	{prefixes: "glsa_ glc_ sntrys_ sntryu_ dt0c01.", body: tokenByte, min: 32},

	// JSON in base64: a JWT, or the token of a tunnel or dashboard.
	{prefixes: "eyJ", body: jwtByte, min: 40},
}

var jwtByte = bytesOf(alnums + "-_.=+")

func tokenCues() []cue {
	var cues []cue
	for _, s := range shapes {
		for prefix := range strings.FieldsSeq(s.prefixes) {
			follow := func(l *line, at int) { l.findToken(at, prefix, s) }
			cues = append(cues, cue{text: strings.ToLower(prefix), wordStart: alnum[prefix[0]], follow: follow})
		}
	}
	for _, first := range digits + "abcdef" {
		cues = append(cues, cue{text: "*" + string(first), follow: (*line).findMySQLHash})
	}
	return append(cues, cue{text: ":aa", follow: (*line).findBotToken})
}

func (l *line) findToken(start int, prefix string, s shape) {
	inName := alnum[prefix[0]] && len(prefix) <= 4 && strings.IndexByte("-_+", l.at(start-1)) >= 0 &&
		alnum[l.at(start-2)]
	if !l.has(start, prefix) || inName {
		return
	}
	bodyStart := start + len(prefix)
	body := strings.TrimRight(l.text[bodyStart:l.while(bodyStart, s.body)], ".,:")
	end := bodyStart + len(body)
	inBase64 := s.body == upperAlnum && (lower[l.at(end)] || l.at(end) == '+')
	// A short prefix says little: sk-learn-and-other-words is no token.
	madeUp := isRandom(body) || len(prefix) > 3 && !isName(body) || s.body == hexDigit || s.body == upperAlnum
	if len(body) >= s.min && madeUp && !inBase64 && !filler.all(body) {
		l.take(start, end)
	}
}

// findMySQLHash finds the star and 40 digits at i.
func (l *line) findMySQLHash(i int) {
	const size = 41
	if end := l.while(i+1, upperHex); end-i == size && !alnum[l.at(end)] {
		l.take(i, end)
	}
}

// findBotToken finds the Telegram token whose colon is at i.
func (l *line) findBotToken(i int) {
	const minID, size = 8, 35
	start := l.back(i, digit)
	if i-start < minID {
		return
	}
	if end := l.while(i+1, urlSafe); end-(i+1) >= size {
		l.take(start, end)
	}
}
