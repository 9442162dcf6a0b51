package mask

import "strings"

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
	if strings.Contains(l.text[start:i], "-") && start < l.contentStart() && l.contentStart() <= i {
		start = l.contentStart() // the rest is grep's or diff's
	}
	k := l.readKey(start, l.keyEnd)
	if k.need != noSecret {
		l.findValueOf(k)
	}
}

var mayFollowKey = bytesOf(blanks + quoting + "=:\\]><%&(\n\x00")

func (l *line) readKey(start, end int) key {
	name := l.text[start:end]
	k := key{start: start, end: end, flag: name[0] == '-'}
	k.env = envNameByte.all(l.text[l.back(end, identifierByte):end])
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
	if k.bare && k.last == "key" && !k.flag && l.at(start-1) == ' ' {
		// "API key" and "Public key" are keys of two words.
		before := l.text[l.back(start-1, alnum) : start-1]
		if n, found := needOfPair(strings.ToLower(before), k.last); found {
			k.need = n
			k.bare = false
			return k
		}
	}
	k.need = needOfKey(words)
	if name == "SSHPASS" {
		k.need = needAny // the variable; in lower case it is the program
	}
	if l.at(start-1) == '/' && l.wordBefore(start-1) == "checksum" {
		k.need = noSecret // an annotation of Helm's
	}
	if signatures[k.last] && l.inQuery(start) {
		k.need = needRandom
	}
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
