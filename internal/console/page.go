package console

import (
	"errors"
	"net/http"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/console/markup"
	"xops/policy/gate"
)

// refreshSeconds is how often a page that has nothing on it looks again.
const refreshSeconds = 30

// A visit is one request of a signed-in approver, whose form, if any, is their own.
type visit struct {
	*Console
	gate     *gate.Gate
	session  *session
	operator gate.Operator
	w        http.ResponseWriter
	r        *http.Request
}

// A section is one entry of the navigation.
type section struct{ name, path string }

var (
	requestsSection = section{"Requests", "/"}
	historySection  = section{"History", "/history"}
	jobsSection     = section{"Jobs", "/jobs"}
	grantsSection   = section{"Grants", "/grants"}
	freezeSection   = section{"Freeze", "/freeze"}
)

// A page is what differs from one screen to the next.
type page struct {
	section   section
	title     string
	status    int // 0 is 200
	refreshes bool
	content   []markup.HTML
}

func (c *Console) sendDocument(w http.ResponseWriter, status int, title string, head, body markup.HTML) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	markup.Fill(`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} · XOps</title>
<link rel="stylesheet" href="{}"><link rel="icon" href="{}">{}
</head><body>
{}
</body></html>
`, title, c.link("/style.css"), c.link("/icon.svg"), head, body).Send(w) // an error means that the browser has gone
}

// show sends a page in the frame that all share.
func (v *visit) show(p page) error {
	var done string
	if last := v.session.done.Swap(nil); last != nil {
		done = *last
	}
	body := markup.Fill(`<a class="skip" href="#content">Skip to the content</a>
<header class="top"><div>
<a class="brand" href="{}"><img src="{}" alt="">XOps</a>
<nav aria-label="Sections">{}</nav>
{}
</div></header>
<main id="content">{}{}{}</main>`,
		v.link("/"), v.link("/icon.svg"), v.navigation(p.section),
		v.form("/sign-out", "", markup.Fill(`<span class="soft">{}</span><button class="slim">Sign out</button>`, v.operator.Name())),
		notice(toneGood, done), markup.If(p.section != freezeSection, v.freezeBanner()), p.content)
	refresh := markup.Fill(`<meta http-equiv="refresh" content="{}; url={}?{}">`, refreshSeconds, v.link(p.section.path), refreshQuery)
	v.sendDocument(v.w, max(p.status, http.StatusOK), p.title, markup.If(p.refreshes, refresh), body)
	return nil
}

func (v *visit) navigation(current section) (links []markup.HTML) {
	waiting, _ := v.gate.Waiting(v.operator) // the list of requests shows the error
	for _, s := range []section{requestsSection, historySection, jobsSection, grantsSection, freezeSection} {
		count := markup.If(s == requestsSection && len(waiting) > 0, markup.Fill(`<span class="count">{}</span>`, len(waiting)))
		mark := markup.If(s == current, markup.Fill(` aria-current="page"`))
		links = append(links, markup.Fill(`<a href="{}"{}>{}{}</a>`, v.link(s.path), mark, s.name, count))
	}
	return links
}

// form is the only way to one that changes something.
func (v *visit) form(path, class string, content ...markup.HTML) markup.HTML {
	return markup.Fill(`<form class="{}" method="post" action="{}"><input type="hidden" name="{}" value="{}">{}</form>`,
		class, v.link(path), csrfField, v.session.csrf, content)
}

// field is a value of the form that was sent, never of the address.
func (v *visit) field(name string) string { return strings.TrimSpace(v.r.PostForm.Get(name)) }

// finish answers a form with a redirect, so that a reload does not send it again.
func (v *visit) finish(next section, done string) error {
	v.session.done.Store(&done)
	v.redirect(v.w, v.r, next.path)
	return nil
}

// sees reports whether the approver may know of work on these nodes. What names
// no node is only for those who have all.
func (v *visit) sees(nodes []string) bool {
	if v.operator.Nodes() == nil {
		return true
	}
	return len(nodes) > 0 && v.gate.Oversees(v.operator, nodes)
}

// A failure is a refusal in the console's own words.
type failure struct {
	status  int
	message string
}

func (f failure) Error() string { return f.message }

func (v *visit) notFound() error {
	return failure{http.StatusNotFound, "The console has no such page."}
}

func (v *visit) showFailure(err error) {
	own, isOwn := errors.AsType[failure](err)
	if !isOwn {
		own = failure{statusOf(err), sentence(err)}
	}
	title := "That did not go through"
	if onlyReads(v.r) {
		title = "Nothing to show"
	}
	v.show(page{title: title, status: own.status, content: []markup.HTML{
		heading(title, ""),
		notice(toneBad, own.message),
		markup.Fill(`<p><a href="{}">Back to the requests</a></p>`, v.link("/")),
	}})
}

func statusOf(err error) int {
	switch {
	case fault.Is(err, fault.ApprovalNotFound, fault.JobNotFound):
		return http.StatusNotFound
	case fault.Is(err, fault.ApprovalSettled, fault.BindingStale):
		return http.StatusConflict
	case fault.Is(err, fault.InvalidArguments):
		return http.StatusBadRequest
	case fault.HasCode(err) && !fault.Is(err, fault.AuditUnavailable):
		return http.StatusForbidden
	}
	return http.StatusInternalServerError
}

// sentence words an error for a person, without its code. It is "" for nil.
func sentence(err error) string {
	if err == nil {
		return ""
	}
	message := strings.TrimPrefix(err.Error(), fault.CodeOf(err).String()+": ")
	return strings.ReplaceAll(message, "\n", "; ")
}
