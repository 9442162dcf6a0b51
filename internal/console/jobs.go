package console

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"xops/internal/console/markup"
	"xops/sshx/job"
)

const (
	maxEndedJobs = 50 // that are listed; the history has all
	cancelWait   = 10 * time.Second
)

func hasEnded(j job.Listing) bool { return j.Status.Ended() }

// visibleJobs are newest first. The error names unreadable records, and comes beside the others.
func (v *visit) visibleJobs() ([]job.Listing, error) {
	jobs, unreadable := v.gate.Jobs()
	jobs = slices.DeleteFunc(jobs, func(j job.Listing) bool { return !v.sees(j.Nodes) })
	slices.Reverse(jobs)
	return jobs, unreadable
}

func (v *visit) listJobs() error {
	jobs, unreadable := v.visibleJobs()
	var running, ended []markup.HTML
	for _, j := range jobs {
		switch {
		case !hasEnded(j):
			running = append(running, v.jobRow(j))
		case len(ended) < maxEndedJobs:
			ended = append(ended, v.jobRow(j))
		}
	}
	return v.show(page{section: jobsSection, title: "Jobs", content: []markup.HTML{
		heading("Jobs", "Work that goes on after the call that began it."),
		notice(toneWarn, sentence(unreadable)),
		list(running, "No job is running", ""),
		markup.If(len(ended) > 0, markup.Fill(`<section class="card"><h2>Ended</h2><ul class="list">{}</ul></section>`, ended)),
	}})
}

func (v *visit) jobRow(j job.Listing) markup.HTML {
	cancel := v.form(jobsSection.path+"/"+url.PathEscape(j.ID)+"/cancel", "end",
		markup.Fill(`<button class="slim danger" aria-label="Cancel job {}">Cancel job</button>`, j.ID))
	return markup.Fill(`<li><div class="row"><strong>{}{}</strong> {}{}{}</div>{}
<p class="soft">Job {}, begun {} · <a href="{}">Its record</a></p></li>`,
		caller(j.Person, j.Endpoint), onNodes(j.Nodes), outcomeTag(string(j.Status)),
		tag(toneWarn, doubtAbout(j)), markup.If(!hasEnded(j), cancel),
		preview(j.Label), j.ID, relativeTime(j.Began), v.operationLink(j.OperationID))
}

// doubtAbout says what a job's status leaves out, or is "".
func doubtAbout(j job.Listing) string {
	switch {
	case j.Unconfirmed:
		return "may still be running"
	case j.CancelRequested:
		return "asked to stop"
	case !hasEnded(j) && !j.Followed:
		return "as last seen; no server follows it"
	}
	return ""
}

func (v *visit) cancelJob() error {
	id := v.r.PathValue("id")
	jobs, _ := v.visibleJobs()
	if !slices.ContainsFunc(jobs, func(j job.Listing) bool { return j.ID == id }) {
		return failure{http.StatusNotFound, "There is no such job on your nodes."}
	}
	ctx, stopWaiting := context.WithTimeout(v.r.Context(), cancelWait)
	defer stopWaiting()
	after, err := v.gate.CancelJob(ctx, id, v.operator.Name())
	switch {
	case err != nil:
		return err
	case hasEnded(after) && !after.Unconfirmed:
		return v.finish(jobsSection, "Job "+id+" has ended: "+string(after.Status)+".")
	}
	return v.finish(jobsSection, "Job "+id+" was asked to stop, and has not been seen to end yet.")
}
