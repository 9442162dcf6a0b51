package console

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"xops/internal/base/digest"
	"xops/internal/base/text"
	"xops/internal/base/web"
	"xops/policy/gate"
	"xops/store"
)

// proxyHeaders show that a request was passed on, though it comes from this machine.
var proxyHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

// counters follow the audit log, so they count the calls of every process, and
// outlive a restart.
type counters struct {
	mu        sync.Mutex
	log       store.Log
	counted   int64 // the number of the last line that is in the tallies
	calls     tally
	decisions tally
	outcomes  tally
}

// A tally is the samples of one metric, by the value of its one label.
type tally map[string]int

func newCounters(audit store.Log) *counters {
	return &counters{
		log:       audit,
		calls:     tally{},
		decisions: tally{"allow": 0, "need_approval": 0, "approved": 0, "deny": 0},
		outcomes:  tally{"executed": 0, "failed": 0, "error": 0, "unknown": 0},
	}
}

func (n *counters) add(line store.Entry) {
	isAnswer := line.ApprovalID != "" && (line.Outcome == "approved" || line.Outcome == "denied")
	switch {
	case !strings.HasPrefix(line.Tool, gate.ToolPrefix): // an operator's command, or a refused token
	case line.DurationMS != nil:
		n.outcomes[line.Outcome]++
	case isAnswer && line.Outcome == "denied":
		n.decisions[line.Decision]++
	case !isAnswer: // an approval is counted with the call that spends it
		n.calls[line.Tool]++
		n.decisions[line.Decision]++
	}
}

// write first counts what has been logged since the last time.
func (n *counters) write(w io.Writer) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	var err error
	n.counted, err = n.log.ReadAfter(n.counted, n.add)
	writeCounter(w, "xops_calls_total", "Tool calls.", "tool", n.calls)
	writeCounter(w, "xops_decisions_total", "What the gate or an approver decided.", "decision", n.decisions)
	writeCounter(w, "xops_outcomes_total", "Closing lines of operations in the audit log.", "outcome", n.outcomes)
	return err
}

func writeCounter(w io.Writer, name, help, label string, samples tally) {
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s counter\n", name, help)
	for _, value := range slices.Sorted(maps.Keys(samples)) {
		fmt.Fprintf(w, "%s{%s=%q} %d\n", name, label, value, samples[value])
	}
}

func writeGauge(w io.Writer, name, help string, value int) {
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s gauge\n%[1]s %[3]d\n", name, help, value)
}

// serveMetrics gives only counts: no person, node or command.
func (c *Console) serveMetrics(w http.ResponseWriter, r *http.Request) {
	if !isFromThisMachine(r) && !c.hasMetricsToken(r) {
		w.Header().Set("WWW-Authenticate", web.Challenge)
		http.Error(w, "Ask from the XOps host itself, or send the bearer token that console.metrics_token_ref names.",
			http.StatusUnauthorized)
		return
	}
	var body strings.Builder
	logErr := c.counters.write(&body)
	waiting, requestsErr := c.sources.Requests.Waiting()
	jobs, jobsErr := c.sources.Gate.Jobs()
	writeGauge(&body, "xops_requests_waiting", "Requests that wait for an approver.", len(waiting))
	writeGauge(&body, "xops_jobs_running", "Jobs that have not ended.", len(slices.DeleteFunc(jobs, hasEnded)))
	writeGauge(&body, "xops_ssh_connections", "Connections from this process to nodes.", c.sources.Connections())

	unreadable := 0
	if err := errors.Join(logErr, requestsErr, jobsErr); err != nil {
		log.Printf("xops: /metrics is incomplete: %s", text.Visible(err.Error()))
		unreadable = 1
	}
	writeGauge(&body, "xops_records_unreadable", "1 if a record could not be read, so that these counts are too low.", unreadable)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	io.WriteString(w, body.String())
}

// isFromThisMachine is false for what a proxy on this machine passes on. That has
// the public Host or a header of the proxy's, or else, from an nginx that is left
// to its defaults, is HTTP/1.0.
func isFromThisMachine(r *http.Request) bool {
	isPassedOn := slices.ContainsFunc(proxyHeaders, func(name string) bool { return r.Header[name] != nil })
	return isLoopback(r.RemoteAddr) && isLoopback(r.Host) && r.ProtoAtLeast(1, 1) && !isPassedOn
}

func (c *Console) hasMetricsToken(r *http.Request) bool {
	given, _ := web.Bearer(r.Header)
	wanted := c.metricsToken.Load()
	if given == "" || wanted == nil {
		return false
	}
	return subtle.ConstantTimeCompare([]byte(digest.SumString(given)), []byte(*wanted)) == 1
}

// SetMetricsToken lets that bearer token read /metrics from anywhere. "" lets none.
func (c *Console) SetMetricsToken(token string) {
	c.metricsToken.Store(new(digest.SumString(token)))
}
