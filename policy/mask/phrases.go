package mask

import (
	"regexp"
	"slices"
	"strings"
)

const (
	// maxPhrase is how much of a line a phrase is matched against.
	maxPhrase = 1 << 10
	// searchCost is the work, for each byte, of a form that reads all of that. The others fail at once.
	searchCost = 2
)

// A phrase is a form of words that holds a secret, in the language of some program.
type phrase struct {
	cues   string // one of these, parted by |, is in it; in lower case
	before bool   // the cue is not its start, so that the match may begin anywhere before
	form   string // a regular expression, in any case; its groups are the secrets
	need   need
}

// The parts that forms are written with. A blank in a form matches any run of blanks.
var formParts = strings.NewReplacer(
	" ", `[ \t]+`,
	"SECRET", `(?:'([^']*)'|\\?"([^"]*?)\\?"|([^\s'";]+))`,
	"QUOTED", `(?:\\?'((?:[^'\\]|''|\\[^'])*)\\?'|\\?"([^"]*?)\\?")`,
	"OPTIONS", `(?:-\S+[ \t]+)*`,
	"WORD", `\S+`,
	"START", `(?:^\s*|^[+-]|\d[-\t]\s*|:\s*|[|Z]\s+)`, // of the line, or after a prefix
)

func compileForm(form string) *regexp.Regexp {
	return regexp.MustCompile("(?i)" + formParts.Replace(form))
}

func phraseCues() []cue {
	var cues []cue
	for _, p := range phrases {
		form := p.form
		if !p.before {
			form = "^(?:" + form + ")"
		}
		compiled := compileForm(form)
		searches := p.before || containsAny(p.form, ".*", ")*?", "OPTIONS")
		follow := func(l *line, at int) {
			start := at
			if p.before {
				start = max(0, at-maxPhrase/2)
			}
			if searches {
				l.work += searchCost * min(maxPhrase, len(l.text)-start)
			}
			l.findForm(compiled, start, p.need)
		}
		for text := range strings.SplitSeq(p.cues, "|") {
			cues = append(cues, cue{text: text, wordStart: alnum[text[0]], follow: follow})
		}
	}
	return cues
}

// findForm masks the groups of the first match of form from start on.
func (l *line) findForm(form *regexp.Regexp, start int, n need) {
	text := l.text[start:min(len(l.text), start+maxPhrase)]
	match := form.FindStringSubmatchIndex(text)
	if match == nil {
		return
	}
	for group := range slices.Chunk(match[2:], 2) {
		if group[0] < 0 || !n.accepts(text[group[0]:group[1]]) {
			continue
		}
		end := start + group[1]
		if group[1] == maxPhrase {
			end = l.until(end, endOfWord)
		}
		l.add(start+group[0], end)
	}
}
