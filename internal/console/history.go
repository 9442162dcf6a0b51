package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"xops/internal/console/markup"
	"xops/internal/history"
	"xops/policy/gate"
	"xops/store"
)

const operationsPerPage = 50

// seesOperation goes by every line, since its page shows them all.
func (v *visit) seesOperation(o history.Operation) bool {
	var nodes []string
	for _, line := range o.Lines {
		nodes = append(nodes, line.Nodes...)
		if line.Node != "" {
			nodes = append(nodes, line.Node)
		}
	}
	return v.sees(nodes)
}

// historyFilter reads the address, so that a search can be kept and passed on.
func (v *visit) historyFilter(query url.Values) (history.Filter, error) {
	filter := history.Filter{
		Person:  strings.TrimSpace(query.Get("person")),
		Node:    strings.TrimSpace(query.Get("node")),
		Path:    strings.TrimSpace(query.Get("path")),
		Changes: query.Get("changes") != "",
		Visible: v.seesOperation,
	}
	if !query.Has("before") {
		return filter, nil
	}
	var err error
	filter.Until, err = time.Parse(time.RFC3339Nano, query.Get("before"))
	if err != nil {
		return filter, failure{http.StatusBadRequest, "The address has a time that cannot be read. Open the history afresh."}
	}
	return filter, nil
}

func (v *visit) listOperations() error {
	query := v.r.URL.Query()
	filter, err := v.historyFilter(query)
	if err != nil {
		return err
	}
	if err := v.logReaders.Acquire(v.r.Context(), 1); err != nil {
		return err
	}
	latest, total, unreadable := history.Latest(v.r.Context(), v.sources.Log, filter, operationsPerPage)
	v.logReaders.Release(1)

	var rows []markup.HTML
	for _, o := range latest {
		rows = append(rows, v.operationRow(o))
	}
	var older markup.HTML
	if total > len(latest) {
		query.Set("before", chosenAt(latest[len(latest)-1], filter).Format(time.RFC3339Nano))
		older = markup.Fill(`<p><a href="{}?{}">Older</a> <small>({} more)</small></p>`,
			v.link(historySection.path), query.Encode(), total-len(latest))
	}
	return v.show(page{section: historySection, title: "History", content: []markup.HTML{
		heading("History", "Every operation in the audit log, newest first."),
		v.searchForm(filter),
		notice(toneWarn, sentence(unreadable)),
		list(rows, "Nothing matches", "Names must be whole. A path also finds what is in it."),
		older,
	}})
}

// chosenAt is the time by which an operation has its place in the list.
func chosenAt(o history.Operation, filter history.Filter) time.Time {
	i := slices.IndexFunc(o.Lines, func(line store.Entry) bool { return filter.Matches(&line) })
	return o.Lines[i].Time
}

func (v *visit) searchForm(filter history.Filter) markup.HTML {
	return markup.Fill(`<form class="card padded fields" role="search" method="get" action="{}">
<label>Person<input name="person" value="{}" autocapitalize="none"></label>
<label>Node<input name="node" value="{}" autocapitalize="none"></label>
<label class="wide">Path<input name="path" value="{}" autocapitalize="none"></label>
<label class="check"><input type="checkbox" name="changes" value="1"{}>Changes only</label>
<button>Search</button>
</form>`, v.link(historySection.path), filter.Person, filter.Node, filter.Path, markup.If(filter.Changes, markup.Fill(" checked")))
}

func (v *visit) operationLink(id string) string {
	return v.link(historySection.path + "/" + url.PathEscape(id))
}

func (v *visit) operationRow(o history.Operation) markup.HTML {
	asked := o.Asked()
	return markup.Fill(`<li><div class="row"><a class="whole" href="{}">{}</a> {}<span class="soft end">{} · {}</span></div>{}</li>`,
		v.operationLink(asked.OpID), operationTitle(o), outcomeTag(o.Outcome()), asked.Tool, relativeTime(o.Lines[0].Time), preview(o.What()))
}

// operationTitle names the operator where the line is of an operator's own act.
func operationTitle(o history.Operation) string {
	asked := o.Asked()
	if !strings.HasPrefix(asked.Tool, gate.ToolPrefix) {
		return operatorsAct(asked)
	}
	return caller(asked.Person, asked.Endpoint) + onNodes(o.Nodes())
}

func operatorsAct(line *store.Entry) string {
	if line.ApprovedBy != "" && line.Person != "" {
		return line.ApprovedBy + ", for " + line.Person
	}
	return cmp.Or(line.ApprovedBy, line.Person, "Someone")
}

// outcomeTag takes the log's word, or several with their counts.
func outcomeTag(outcome string) markup.HTML {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(outcome, word) })
	}
	colour := tonePlain
	switch {
	case has("fail", "error", "denied", "refused"):
		colour = toneBad
	case has("unknown", "rolled_back", "cancel"):
		colour = toneWarn
	case has("approv", "intent", "running"):
		colour = toneInfo
	case has("executed", "applied", "completed", "success"):
		colour = toneGood
	}
	return tag(colour, strings.ReplaceAll(outcome, "_", " "))
}

func (v *visit) showOperation() error {
	if err := v.logReaders.Acquire(v.r.Context(), 1); err != nil {
		return err
	}
	o, err := history.Find(v.r.Context(), v.sources.Log, history.Filter{Op: v.r.PathValue("id"), Visible: v.seesOperation})
	v.logReaders.Release(1)
	if errors.Is(err, history.ErrNotFound) || errors.Is(err, history.ErrAmbiguous) {
		return failure{http.StatusNotFound, "The log has no operation with this ID on your nodes."}
	}
	if err != nil {
		return err
	}
	asked := o.Asked()
	content := []markup.HTML{
		markup.Fill(`<div class="heading"><h1>{}</h1><p class="row">{}{}{}<span class="soft">{}</span></p></div>`,
			operationTitle(o), outcomeTag(o.Outcome()), riskTag(asked.Risk),
			markup.If(asked.Sudo, tag(toneBad, "as "+cmp.Or(asked.RunAs, "root"))), exactTime(o.Lines[0].Time)),
		operationFacts(o),
		markup.If(asked.Command != "", textBlock("Command", asked.Command)),
	}
	for _, kept := range o.Texts(v.sources.Log) {
		content = append(content, keptBlock(kept))
	}
	content = append(content, timeline(o))
	return v.show(page{section: historySection, title: operationTitle(o), content: content})
}

func operationFacts(o history.Operation) markup.HTML {
	asked := o.Asked()
	rows := []markup.HTML{
		fact("Person", asked.Person),
		fact("Endpoint", asked.Endpoint),
		fact("Client", asked.Client),
		fact("Tool", asked.Tool),
		fact("Nodes", strings.Join(o.Nodes(), ", ")),
		fact("Effect", asked.Effect),
		fact("Reason", asked.Reason),
		fact("Approval", strings.Replace(o.Approval(), ":", ": ", 1)),
		codeFact("Details", asked.Details),
	}
	for _, path := range asked.Paths {
		rows = append(rows, codeFact("Path", path))
	}
	return facts(append(rows, codeFact("Operation", asked.OpID))...)
}

func keptBlock(kept history.Text) markup.HTML {
	label := "Output" + onNodes(kept.Nodes)
	if kept.IsDiff {
		label = "Diff"
	}
	switch {
	case kept.Missing != "":
		return notice(toneWarn, label+" is not shown: "+kept.Missing)
	case kept.IsDiff:
		return diffBlock(label, kept.Content)
	}
	return textBlock(label, strings.ReplaceAll(kept.Content, "\r\n", "\n")) // as a terminal ends its lines
}

func timeline(o history.Operation) markup.HTML {
	var rows []markup.HTML
	for _, line := range o.Lines {
		var about []string
		if line.Node != "" {
			about = append(about, line.Node)
		}
		if line.Outcome == "approved" {
			about = append(about, "by "+line.ApprovedBy)
		}
		if line.ExitCode != nil {
			about = append(about, fmt.Sprintf("exit status %d", *line.ExitCode))
		}
		if line.DurationMS != nil {
			about = append(about, (time.Duration(*line.DurationMS) * time.Millisecond).String())
		}
		rows = append(rows, markup.Fill(`<li><div class="row">{}<span>{}</span><span class="soft end">{}</span></div>{}{}</li>`,
			outcomeTag(line.Outcome), strings.Join(about, " · "), exactTime(line.Time),
			aside(line.Error), markup.If(line.Details != o.Lines[0].Details, aside(line.Details))))
	}
	return markup.Fill(`<section class="card"><h2>Audit lines</h2><ul class="list">{}</ul></section>`, rows)
}
