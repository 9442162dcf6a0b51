package mask

import (
	"path"
	"regexp"
	"strings"
	"sync"
)

// A fileKind is what the name of a file says about its lines.
type fileKind int

const (
	anyFile    fileKind = iota
	sourceFile          // a program, whose secrets are in quotes
	valueFile           // nothing but a secret
	colonFile           // user:secret
	pgpassFile          // host:port:database:user:secret
	netrcFile           // machine, login and password, in any layout
	columnFile          // the secret is the second word, or the third of a chap-secrets
)

// fileKinds are tried in order on the last part of a name.
var fileKinds = []struct {
	kind     fileKind
	patterns string
}{
	{kind: netrcFile, patterns: "*netrc .authinfo auth.conf"},
	{kind: pgpassFile, patterns: ".pgpass pgpass pgpass.conf"},
	{kind: columnFile, patterns: "chap-secrets pap-secrets userlist.txt"},
	{
		kind:     colonFile,
		patterns: "*htpasswd* .htdigest shadow shadow- gshadow *.secrets *passwd-s3fs sasl_passwd passwd.client",
	},
	{
		kind:     sourceFile,
		patterns: "*.go *.py *.js *.ts *.rb *.php *.java *.c *.h *.cc *.cpp *.cs *.rs *.pl *.pm *.lua *.kt",
	},
	{
		kind: valueFile,
		patterns: "*password *password.txt *[._-]pass *[._-]pass.txt *.pw *.pwd *secret *secret.txt " +
			"*token *token.txt *.cookie *[._-]key",
	},
}

func kindOfFile(name string) fileKind {
	base := strings.ToLower(path.Base(name))
	for _, entry := range fileKinds {
		for pattern := range strings.FieldsSeq(entry.patterns) {
			if matched, _ := path.Match(pattern, base); matched {
				return entry.kind
			}
		}
	}
	if strings.Contains(name, "/run/secrets/") {
		return valueFile
	}
	return anyFile
}

// A record is a line whose fields have no names.
type record struct {
	file fileKind // the only kind of file that has it, or anyFile
	sign string   // it holds this
	form string   // as that of a phrase, and matched against the whole line
	need need
}

var records = []record{
	{file: valueFile, form: `^([^\s#=:]+=*)$`, need: needAny},
	{file: netrcFile, form: `^[^#]*?\bpassword (?:"([^"]*)"|(\S+))`, need: needAny},
	{file: pgpassFile, form: `^(?:(?:[^:\\#]|\\.)*:){4}(.+)$`, need: needAny},
	{file: colonFile, form: `^(?:\S+ )?[^\s:#]+:(?:[^:]+:([0-9a-f]{32})$|([^:!*][^:]*))`, need: needAny},
	{file: columnFile, form: `^[^\s#]+ (?:WORD SECRET(?: .*)?|QUOTED)$`, need: needAny},

	// The same and other files, known by their lines alone.
	{
		sign: ":",
		form: `START(?:[\w./-]+|\*):(?:\d{4,5}|\*):(?:[a-z_][\w-]*|\*):(?:[a-z_][\w.@-]*|\*):([^\s:]+)$`,
		need: needAny,
	},
	{
		sign: ":",
		form: `START(?:\[[\w.-]+\](?::\d+)?|[\w.-]+\.[a-z]+(?::\d+)?) [\w.@+-]+:([^\s:/]+)$`,
		need: needNonName,
	},
	{sign: ":", form: `START[\w.-]+:([\w./]{13}):\d+:\d*:\d*:\d*:`, need: needAny},
	{sign: ":", form: `^(?-i:[A-Z0-9]{20}):([\w+/]{40})$`, need: needRandom},
	{sign: "*", form: `START"?[\w.@-]+"? (?:\*|[a-z][\w-]*) SECRET \*$`, need: needMixed},
	{sign: "*", form: `START"?[\w.@-]+"? \* SECRET(?: [\d.]+)?$`, need: needMixed},
	{sign: `" "`, form: `START"[\w.@-]+" "([^"]+)"$`, need: needMixed},
	{sign: ":", form: `START(?:root|admin|ubuntu|debian):([^\s:]+)$`, need: needMixed},
	{sign: "user_", form: `\buser_\w+="([^"]+)";?$`, need: needMixed},                  // Kafka
	{sign: ":[U", form: `:(?:X{32}|([0-9A-F]{32})):([0-9A-F]{32}):\[U`, need: needAny}, // smbpasswd
	{sign: "\t", form: `\t(?:TRUE|FALSE)\t\d+\t\S+\t(\S+)$`, need: needRandom},         // a cookie jar
}

var recordForms = sync.OnceValue(func() []*regexp.Regexp {
	var forms []*regexp.Regexp
	for _, r := range records {
		forms = append(forms, compileForm(r.form))
	}
	return forms
})

// Only short lines of few words are records, which spares the lines of logs the regular expressions.
const (
	maxRecordSpaces = 3
	maxRecord       = 512
)

func (l *line) findRecord() {
	hinted := l.file > sourceFile
	if !hinted && (len(l.text) > maxRecord || !l.hasFewWords()) {
		return
	}
	for i, r := range records {
		if r.file == anyFile && strings.Contains(l.text, r.sign) || hinted && r.file == l.file {
			l.findForm(recordForms()[i], 0, r.need)
		}
	}
}

// hasFewWords also passes over code, JSON, and "key: value".
func (l *line) hasFewWords() bool {
	if strings.IndexByte(",{}", l.at(len(l.text)-1)) >= 0 {
		return false
	}
	lastWord := l.text[strings.LastIndexByte(l.text, ' ')+1:]
	if !strings.Contains(lastWord, ":") && !strings.Contains(lastWord, `"`) && !containsAny(l.text, "*", "\t") {
		return false
	}
	spaces := 0
	for i := l.contentStart() + 1; i < len(l.text); i++ {
		if l.text[i] != ' ' || l.text[i-1] == ' ' {
			continue
		}
		spaces++
		if spaces > maxRecordSpaces || l.text[i-1] == ':' {
			return false
		}
	}
	return true
}
