package mask

import (
	"slices"
	"strings"
)

// A program takes a secret in an option whose name does not say so. Those that
// do, such as --password, are keys, and need no entry.
type program struct {
	names    string // a final * stands for any letters
	verb     string // a word that must come before the option
	options  string // the secret follows, attached or as the next word
	attached string // the secret follows, attached; the next word is something else
	logins   string // "user", a separator and the secret follow
	split    string // that separator, if not a colon
	bundled  string // options without a value that may share the dash: -su
	first    bool   // only its first option is its own
}

var programs = []program{
	{names: "mysql* mariadb* mycli xtrabackup mariabackup innobackupex", attached: "-p"},
	{names: "mydumper myloader mongo* cqlsh sqlline beeline cypher-shell slappasswd", options: "-p"},
	{names: "slappasswd", options: "-s"},
	{names: "sshpass", options: "-p", first: true},
	{names: "redis-cli valkey-cli keydb-cli redis-benchmark", options: "-a"},
	{names: "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldapmodrdn ldapcompare dsconf", options: "-w"},
	{names: "ldappasswd", options: "-w -s -a"},
	{names: "sqlcmd bcp osql tsql isql ipmitool mosquitto_pub mosquitto_sub zip unzip", options: "-P"},
	{names: "7z 7za 7zz rar unrar", attached: "-p"},
	{names: "snmpwalk snmpget snmpgetnext snmpset snmpbulkwalk snmpbulkget snmptrap snmptable", options: "-c -A -X"},
	{names: "docker podman buildah skopeo nerdctl helm oras oc az cf", verb: "login", options: "-p"},
	{names: "useradd usermod rabbitmqadmin nodetool couchbase-cli racadm rdesktop ipmi-sensors", options: "-p"},
	{names: "check_mysql* check_pgsql check_radius", options: "-p"},
	{names: "ssh-keygen", options: "-N -P"},
	{names: "openssl", options: "-k -K"},
	{names: "xfreerdp*", attached: "/p:"},
	{names: "swaks", options: "-ap"},
	{names: "curl", logins: "-u --user -U --proxy-user", bundled: "sSfLkiIvg"},
	{names: "etcdctl", logins: "--user"},
	{names: "http https xh check_http", logins: "-a --auth"},
	{names: "ab", logins: "-A"},
	{names: "skopeo podman buildah", logins: "--creds --src-creds --dest-creds"},
	{names: "smbclient rpcclient smbcacls samba-tool winexe net", logins: "-U --user", split: "%"},
	{names: "lftp", logins: "-u", split: ","},
}

var programByte = bytesOf(lowers + "-_")

func programCues() []cue {
	var cues []cue
	for i := range programs {
		p := &programs[i]
		for pattern := range strings.FieldsSeq(p.names) {
			name, open := strings.CutSuffix(pattern, "*")
			follow := func(l *line, at int) {
				end := at + len(name)
				if open {
					end = l.while(end, programByte)
				}
				if l.has(at, name) && endOfWord[l.at(end)] {
					l.findInOptions(p, end, p.verb == "")
				}
			}
			cues = append(cues, cue{text: name, wordStart: true, follow: follow})
		}
	}
	return cues
}

// maxArguments is how many words after a program are looked at.
const maxArguments = 64

// betweenArguments also covers a list in JSON: ["redis-cli", "-a", "..."].
var (
	betweenArguments = bytesOf(blanks + quoting + ",\\\x00")
	endOfArgument    = bytesOf(blanks + quoting + "\x00")
)

// findInOptions finds the secrets in the words of p, from i on. It is ready once its verb has come.
func (l *line) findInOptions(p *program, i int, ready bool) {
	inQuotes := false
	for range maxArguments {
		start := l.while(i, betweenArguments)
		inQuotes = inQuotes != (quote.count(l.text[i:start])%2 == 1)
		i = l.until(start, endOfArgument)
		word := strings.TrimSuffix(l.text[start:i], `\`)
		switch {
		case start == len(l.text):
			if strings.HasSuffix(l.text, `\`) && ready {
				l.memory.program = p
			}
			return
		case !inQuotes && (word == "|" || word == "&&" || word == "||" || word == ";"):
			return
		case !ready:
			ready = word == p.verb
		case word != "" && (word[0] == '-' || word[0] == '/'):
			l.findInOption(p, start, word)
			if p.first {
				return
			}
		}
		if !inQuotes && strings.HasSuffix(word, ";") {
			return
		}
	}
}

func (l *line) continueProgram() {
	p := l.memory.program
	l.memory.program = nil
	if p != nil {
		l.findInOptions(p, l.back(l.contentStart(), dash), true)
	}
}

// otherOptions start as "-p" with a password does, after a word that only looks like a program.
var otherOptions = []string{"-print", "-print0", "-printf", "-perm", "-path", "-prune"}

// findInOption finds the secret of the option word at i, if it is one of p's.
func (l *line) findInOption(p *program, i int, word string) {
	if slices.Contains(otherOptions, word) {
		return
	}
	if rest := strings.TrimLeft(word[1:], p.bundled); len(rest) < len(word)-1 {
		i += len(word) - 1 - len(rest)
		word = "-" + rest
	}
	if option := optionIn(p.attached, word); option != "" {
		l.addArgument(l.argumentAt(i + len(option)))
		return
	}
	if option := optionIn(p.options, word); option != "" {
		l.addArgument(l.argumentAt(l.afterOption(i + len(option))))
		return
	}
	option := optionIn(p.logins, word)
	if option == "" {
		return
	}
	l.findInLoginOption(p, l.argumentAt(l.afterOption(i+len(option))))
}

// findInLoginOption finds the secret in "user:secret", or the key in "key:".
func (l *line) findInLoginOption(p *program, v value) {
	split := p.split
	if split == "" {
		split = ":"
	}
	user, password, found := strings.Cut(l.text[v.start:v.end], split)
	switch {
	case !found, strings.HasPrefix(user, "${") && !strings.HasSuffix(user, "}"):
	case password == "" && needRandom.accepts(user):
		l.add(v.start, v.start+len(user))
	default:
		l.addArgument(l.argumentAt(v.start + len(user) + 1).within(v))
	}
}

// within ends v where the quoted value that it is the last part of ends.
func (v value) within(outer value) value {
	if outer.quoted {
		v.end = max(v.start, outer.end)
	}
	return v
}

// optionIn returns the option of the list that word starts with, or "".
func optionIn(list, word string) string {
	for option := range strings.FieldsSeq(list) {
		rest, found := strings.CutPrefix(word, option)
		// -keyout is no -k with a value.
		isWord := rest != "" && lower.all(rest) && option != "-p" && option != "-u"
		if found && !isWord && (!strings.HasPrefix(option, "--") || rest == "" || rest[0] == '=') {
			return option
		}
	}
	return ""
}

// afterOption returns where the value of the option that ends at i starts.
func (l *line) afterOption(i int) int {
	if closed := l.while(i, keyCloser); closed > i && l.at(closed) == ',' {
		return l.while(closed+1, blank)
	}
	if l.at(i) == '=' {
		return i + 1
	}
	return l.while(i, space)
}

func (l *line) argumentAt(i int) value {
	if v, found := l.readQuoted(i); found {
		return v
	}
	end := i
	for end < len(l.text) && !l.endsBare(end, ';', false) {
		end++
	}
	l.work += end - i
	end = i + len(trimClosers(l.text[i:end], false))
	return value{start: i, end: end, after: end}
}

var portsByte = bytesOf(digits + ":.")

func (l *line) addArgument(v value) {
	text := l.text[v.start:v.end]
	isPorts := portsByte.all(text) && strings.Contains(text, ":")
	if needAny.accepts(text) && !isPorts && (v.quoted || text[0] != '-' && text[0] != '`') {
		l.add(v.start, v.end)
	}
}
