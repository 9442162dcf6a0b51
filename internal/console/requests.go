package console

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/internal/console/markup"
	"xops/policy/gate"
	"xops/store/team"
)

// requestsPath starts the path of a request's page, to which the gate makes links.
const requestsPath = "/requests/"

// shownField carries the digest of what the page showed, which the gate compares.
const shownField = "shown"

func (v *visit) listRequests() error {
	waiting, unreadable := v.gate.Waiting(v.operator)
	var rows []markup.HTML
	for _, r := range waiting {
		rows = append(rows, v.requestRow(r))
	}
	return v.show(page{
		section:   requestsSection,
		title:     "Requests",
		refreshes: len(waiting) == 0, // with something to read, a reload would lose the reader's place
		content: []markup.HTML{
			heading("Waiting requests", "Nothing here has run. Open one to read all of it, and to answer."),
			notice(toneWarn, sentence(unreadable)),
			list(rows, "No request is waiting", "This page looks again twice a minute."),
		},
	})
}

func (v *visit) requestRow(r gate.Request) markup.HTML {
	return markup.Fill(`<li><div class="row"><a class="whole" href="{}">{}{}</a> {}<span class="soft end">expires {}</span></div>{}{}{}</li>`,
		v.link(requestsPath+r.ID), caller(r.Person, r.Endpoint), onNodes(r.Nodes), requestTags(r), relativeTime(r.ExpiresAt),
		preview(cmp.Or(r.Command, r.Tool+" "+strings.Join(r.Paths, " "))),
		aside(text.Clip(r.Does, maxPreviewBytes)), aside(quoted(text.Clip(r.Why(), maxPreviewBytes))))
}

func quoted(words string) string {
	if words == "" {
		return ""
	}
	return "“" + words + "”"
}

func requestTags(r gate.Request) []markup.HTML {
	return []markup.HTML{riskTag(r.Risk.String()), tag(toneBad, runsAs(r))}
}

// runsAs is "" for the node's own account.
func runsAs(r gate.Request) string {
	if r.Sudo || r.RunAs != "" {
		return "as " + r.SudoAccount()
	}
	return ""
}

// showRequest puts the buttons last, so that nobody reaches them without passing all of the request.
func (v *visit) showRequest() error {
	r, err := v.gate.Request(v.operator, v.r.PathValue("id"))
	if fault.Is(err, fault.ApprovalNotFound, fault.NotPermitted) {
		return errNoRequest
	}
	if err != nil {
		return err
	}
	title := caller(r.Person, r.Endpoint) + " asks to act" + onNodes(r.Nodes)
	content := []markup.HTML{
		markup.Fill(`<div class="heading"><h1>{}</h1><p class="row">{}<span class="soft">Request {}, made {}, expires {}</span></p></div>`,
			title, requestTags(r), r.ID, relativeTime(r.CreatedAt), relativeTime(r.ExpiresAt)),
		requestFacts(r),
	}
	content = append(content, requestTexts(r)...)
	content = append(content, v.answers(r))
	return v.show(page{section: requestsSection, title: title, content: content})
}

var errNoRequest = failure{http.StatusNotFound,
	"No such request waits for you. It has been used, has expired, or is not for your nodes. The history shows what came of it."}

func requestFacts(r gate.Request) markup.HTML {
	var nodes []markup.HTML
	for i, id := range r.Nodes {
		account := ""
		if i < len(r.Accounts) {
			account = r.Accounts[i]
		}
		nodes = append(nodes, markup.Fill(`<div>{} <small>{}</small></div>`, id, account))
	}
	return facts(
		fact("Who", asker(r)),
		fact("Why, it says", quoted(r.Why())),
		fact("Effect", cmp.Or(r.Does, r.Effect)),
		fact("Risk", r.Risk.String()+": "+r.Reason),
		markup.If(len(nodes) > 0, markup.Fill(`<dt>Nodes</dt><dd>{}</dd>`, nodes)),
		fact("Interpreter", r.Interpreter),
		fact("Tool", r.Tool),
	)
}

func asker(r gate.Request) string {
	who := "Whoever holds the token of endpoint " + r.Endpoint
	if r.Person != "" {
		who = fmt.Sprintf("%s, with the role %s", r.Person, r.Role)
	}
	if r.Client != "" {
		who += fmt.Sprintf(", from a client that calls itself “%s”", r.Client)
	}
	return who
}

// requestTexts are all that the caller wrote or a node holds, in the summary's order.
// Each has a box or a row of its own, so that none can pose as our words.
func requestTexts(r gate.Request) (blocks []markup.HTML) {
	if r.Command != "" && !r.InSteps {
		blocks = append(blocks, textBlock("Command", r.Command))
	}
	if r.Unproven != "" && r.Unproven != r.Command {
		blocks = append(blocks, textBlock("The first part that is not a proven read", r.Unproven))
	}
	var rows []markup.HTML // brief facts that follow each other share a box
	endRows := func() {
		blocks = append(blocks, markup.If(len(rows) > 0, facts(rows...)))
		rows = nil
	}
	for _, path := range r.PathsToShow() {
		rows = append(rows, codeFact("Path", path))
	}
	for _, f := range r.Facts {
		switch {
		case f.Label == gate.ReasonLabel && f.Value == r.Why(): // shown at the top
		case isBrief(f) && !isWarning(f):
			rows = append(rows, codeFact(f.Label, f.Value))
		default:
			endRows()
			blocks = append(blocks, factBlock(f))
		}
	}
	endRows()
	return blocks
}

func factBlock(f gate.Fact) markup.HTML {
	switch {
	case f.IsDiff():
		return diffBlock(f.Label, f.Value)
	case isWarning(f):
		return markup.Fill(`<div class="warning">{}</div>`, textBlock(f.Label, f.Value))
	}
	return textBlock(f.Label, f.Value)
}

func isBrief(f gate.Fact) bool {
	return !f.Content && !f.IsDiff() && countLines(f.Value) == 1 && len(f.Value) <= glanceBytes
}

// isWarning goes by the capitals with which a summary warns on a terminal.
func isWarning(f gate.Fact) bool {
	firstWord, _, _ := strings.Cut(f.Label, " ")
	return len(firstWord) > 1 && firstWord == strings.ToUpper(firstWord) || strings.HasPrefix(f.Value, "YES: ")
}

func (v *visit) answers(r gate.Request) markup.HTML {
	switch r.State {
	case gate.StateDenied:
		return notice(toneBad, strings.TrimSpace(fmt.Sprintf("Denied by %s. %s", r.By, r.DenialReason)))
	case gate.StateApproved:
		approved := notice(toneGood, fmt.Sprintf("Approved by %s. It has not run yet, so it can still be denied.", r.By))
		return markup.Fill(`{}<div class="choices">{}</div>`, approved, v.denialForm(r))
	}
	if err := v.operator.MayApprove(r); err != nil {
		return markup.Fill(`{}<div class="choices">{}</div>`, notice(toneInfo, sentence(err)), v.denialForm(r))
	}
	return markup.Fill(`<div class="choices">{}{}{}</div>`, v.approvalForm(r), v.grantForm(r), v.denialForm(r))
}

func (v *visit) answerForm(r gate.Request, action string, content markup.HTML) markup.HTML {
	shown := markup.Fill(`<input type="hidden" name="{}" value="{}">`, shownField, r.Shown())
	return v.form(requestsPath+r.ID+action, "card padded", shown, content)
}

func (v *visit) approvalForm(r gate.Request) markup.HTML {
	where := strings.TrimSpace(runsAs(r) + onNodes(r.Nodes))
	return v.answerForm(r, "/approve", markup.Fill(`<h2>This once</h2>
<p class="soft">Exactly what is shown above runs once, {}.</p>
<button class="primary">Approve</button>`, where))
}

func (v *visit) grantForm(r gate.Request) markup.HTML {
	if r.Offer == nil {
		return markup.HTML{}
	}
	return v.answerForm(r, "/grant", markup.Fill(`<h2>For a time</h2>
<p class="soft">It runs, and {} need not ask again{} for <code>{}</code>.</p>
<label>How long<select name="for">
<option value="30m">30 minutes</option>
<option value="1h">1 hour</option>
<option value="4h">4 hours</option>
<option value="8h">8 hours</option>
<option value="24h">24 hours</option>
</select></label>
<button>Approve for a time</button>`, caller(r.Person, r.Endpoint), onNodes(r.Nodes), r.Offer.String()))
}

func (v *visit) denialForm(r gate.Request) markup.HTML {
	return v.answerForm(r, "/deny", markup.Fill(`<h2>Not this</h2>
<p class="soft">Nothing runs. The agent is told your reason.</p>
<label>Reason<input name="reason" maxlength="{}" autocomplete="off"></label>
<button class="danger">Deny</button>`, team.MaxReasonBytes))
}

func (v *visit) approve() error {
	return v.settle(gate.Ruling{State: gate.StateApproved}, "Approved. The agent can now run it, once.")
}

func (v *visit) approveForATime() error {
	lasts, err := time.ParseDuration(v.field("for"))
	if err != nil || lasts <= 0 {
		return failure{http.StatusBadRequest, "Nothing was approved. Go back, and choose for how long."}
	}
	return v.settle(gate.Ruling{State: gate.StateApproved, For: lasts}, "Approved, and granted for "+roughly(lasts)+".")
}

func (v *visit) deny() error {
	return v.settle(gate.Ruling{State: gate.StateDenied, Reason: v.field("reason")}, "Denied. Nothing has run.")
}

func (v *visit) settle(ruling gate.Ruling, done string) error {
	ruling.Shown = v.field(shownField)
	err := v.gate.Settle(v.operator, v.r.PathValue("id"), ruling)
	if fault.Is(err, fault.ApprovalNotFound) {
		return errNoRequest
	}
	if err != nil {
		return err
	}
	return v.finish(requestsSection, done)
}
