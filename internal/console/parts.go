package console

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/internal/console/markup"
)

// These are the pieces that pages are made of. style.css has their looks.

const (
	maxPreviewBytes = 240 // of a command in a list; its page has it whole
	maxListedNodes  = 4
	// maxStyledLines is where a text loses its numbers and colours, which would bog a browser down.
	maxStyledLines = 20_000
	// A text over either of these has its size stated, lest its end be overlooked.
	glanceLines = 10
	glanceBytes = 800
)

// A tone is the colour of a tag or a notice. Its words say the same.
type tone string

const (
	tonePlain tone = ""
	toneGood  tone = "good"
	toneInfo  tone = "info"
	toneWarn  tone = "warn"
	toneBad   tone = "bad"
)

func heading(title, about string) markup.HTML {
	return markup.Fill(`<div class="heading"><h1>{}</h1>{}</div>`, title, aside(about))
}

// aside, notice and tag are empty for an empty text.
func aside(words string) markup.HTML {
	return markup.If(words != "", markup.Fill(`<p class="soft">{}</p>`, words))
}

func notice(t tone, words string) markup.HTML {
	return markup.If(words != "", markup.Fill(`<p class="notice {}" role="status">{}</p>`, string(t), words))
}

func tag(t tone, words string) markup.HTML {
	return markup.If(words != "", markup.Fill(`<span class="tag {}">{}</span> `, string(t), words))
}

func riskTag(risk string) markup.HTML {
	switch risk {
	case "safe":
		return tag(tonePlain, risk)
	case "moderate":
		return tag(toneWarn, risk)
	}
	return tag(toneBad, risk)
}

// list shows its rows, or else says that there are none.
func list(rows []markup.HTML, none, hint string) markup.HTML {
	if len(rows) == 0 {
		return markup.Fill(`<div class="card stack empty"><h2>{}</h2>{}</div>`, none, aside(hint))
	}
	return markup.Fill(`<ul class="card list">{}</ul>`, rows)
}

// A fact is one row of a table of facts.
func fact(label, value string) markup.HTML {
	return markup.If(value != "", markup.Fill(`<dt>{}</dt><dd><bdi>{}</bdi></dd>`, label, value))
}

// codeFact is a fact that must be read exactly.
func codeFact(label, value string) markup.HTML {
	return markup.If(value != "", markup.Fill(`<dt>{}</dt><dd><code>{}</code></dd>`, label, markup.Line(value)))
}

func facts(rows ...markup.HTML) markup.HTML {
	return markup.Fill(`<dl class="card padded facts">{}</dl>`, rows)
}

func preview(what string) markup.HTML {
	return markup.If(what != "", markup.Fill(`<p><code>{}</code></p>`, text.Clip(what, maxPreviewBytes)))
}

// textBlock shows all of a text, with numbered lines if it has several.
func textBlock(label, content string) markup.HTML {
	class := ""
	if countLines(content) > 1 {
		class = "numbered"
	}
	return block(label, content, class, func(string) string { return "" })
}

func diffBlock(label, diff string) markup.HTML { return block(label, diff, "diff", diffClass) }

// diffClass goes by the first character alone: a removed line may well start with two dashes.
func diffClass(line string) string {
	switch line[0] {
	case '+':
		return "add"
	case '-':
		return "del"
	case ' ':
		return ""
	}
	return "hunk"
}

func block(label, content, class string, classOfLine func(string) string) markup.HTML {
	var lines []markup.HTML
	count := countLines(content)
	if count > maxStyledLines {
		class = ""
		lines = append(lines, markup.Fill(`<span>{}</span>`, markup.Code(content)))
	} else {
		for line := range strings.Lines(content) {
			lines = append(lines, markup.Fill(`<span class="{}">{}</span>`, classOfLine(line), markup.Code(line)))
		}
	}
	size := ""
	if content == "" || count > glanceLines || len(content) > glanceBytes {
		size = counted(count, "line") + ", " + counted(len(content), "byte")
	}
	return markup.Fill(`<section class="card"><h2>{} <small>{}</small></h2><pre class="{}">{}</pre></section>`, label, size, class, lines)
}

func countLines(content string) (count int) {
	for range strings.Lines(content) {
		count++
	}
	return count
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// caller names the person, or else the endpoint whose token was used.
func caller(person, endpoint string) string {
	if endpoint == "" {
		return person
	}
	return cmp.Or(person, "Endpoint "+endpoint)
}

// someNodes is for a heading or a list.
func someNodes(nodes []string) string {
	if len(nodes) <= maxListedNodes {
		return strings.Join(nodes, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(nodes[:maxListedNodes-1], ", "), len(nodes)-maxListedNodes+1)
}

// onNodes follows a caller or a verb, and is "" without nodes.
func onNodes(nodes []string) string {
	if len(nodes) == 0 {
		return ""
	}
	return " on " + someNodes(nodes)
}

// exactTime is in UTC, as the log is. Without a script, the browser's zone is unknown.
func exactTime(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// relativeTime reads "5 min ago" or "in 2 h 10 min".
func relativeTime(t time.Time) markup.HTML {
	var words string
	switch age := time.Since(t); {
	case age < 0:
		words = "in " + roughly(-age)
	case age < 5*time.Second:
		words = "just now"
	default:
		words = roughly(age) + " ago"
	}
	return markup.Fill(`<time datetime="{}" title="{}">{}</time>`, t.UTC().Format(time.RFC3339), exactTime(t), words)
}

func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	minutes := int(d.Round(time.Minute).Minutes())
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", int(d.Seconds()))
	case minutes < 60:
		return fmt.Sprintf("%d min", minutes)
	case d >= 2*day:
		return fmt.Sprintf("%d days", int(d/day))
	case minutes%60 == 0:
		return fmt.Sprintf("%d h", minutes/60)
	}
	return fmt.Sprintf("%d h %d min", minutes/60, minutes%60)
}
