package tools

import (
	"context"
	"slices"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/policy"
	sshjob "xops/sshx/job"
)

const (
	// Past keptOutput, outputs shrink to their ends, oldest first. Past
	// maxKeptOutput, finished jobs are forgotten, and then new ones refused.
	keptOutput    = 12 << 20
	maxKeptOutput = 16 << 20
	freeOutput    = 5 << 20 // made free for each new job

	maxListedCommand = 80
)

// Jobs are the commands that are running, and the finished ones whose results
// may still be asked for. They last as long as the process.
type Jobs struct {
	budget sshjob.Budget

	mu     sync.Mutex
	all    []*job // oldest first
	closed bool
}

// NewJobs returns an empty table.
func NewJobs() *Jobs { return &Jobs{budget: sshjob.Budget{Limit: keptOutput}} }

// Close stops read-only jobs. It never signals a change: it waits for the
// shutdown timeout, then audits the outcome as unknown.
func (js *Jobs) Close() {
	js.mu.Lock()
	js.closed = true
	all := slices.Clone(js.all)
	js.mu.Unlock()
	for _, j := range all {
		j.shutDown()
	}
	for _, j := range all {
		<-j.done
	}
}

// room reports whether r could start one more job.
func (js *Jobs) room(r *request) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	return js.makeRoom(r)
}

func (js *Jobs) makeRoom(r *request) error {
	if js.closed {
		return fault.New(fault.ServiceStopping, "nothing ran, because XOps is shutting down; repeat the call once it is back")
	}
	running, own := 0, 0
	for _, j := range js.all {
		ended := j.finished()
		if used := js.budget.Used(); used > maxKeptOutput || ended && used > keptOutput-freeOutput {
			j.eachOutput((*sshjob.Output).Shrink)
		}
		if !ended {
			if running++; j.owner() == r.endpoint.Name {
				own++
			}
		}
	}
	js.evict(func() bool { return js.budget.Used() > maxKeptOutput })
	// No endpoint can stop another's jobs, so none may take every place.
	limit := r.Limits.MaxJobs
	if running >= limit || len(r.Endpoints) > 1 && own >= limit-limit/4 || js.budget.Used() > maxKeptOutput {
		return fault.New(fault.JobLimit, "nothing ran: %d jobs are running, which fills this endpoint's part of mcp.max_jobs or the memory for output; wait for one, or stop one with xops_job_cancel", running)
	}
	return nil
}

// evict forgets finished jobs while there are too many: the oldest of the
// endpoint that has most, so that one cannot push out another's results.
func (js *Jobs) evict(tooMany func() bool) {
	for tooMany() {
		var oldest *job
		counts, most := map[string]int{}, 0
		for _, j := range slices.Backward(js.all) {
			if j.finished() {
				if counts[j.owner()]++; counts[j.owner()] >= most {
					oldest, most = j, counts[j.owner()]
				}
			}
		}
		if oldest == nil {
			return
		}
		js.forget(oldest)
	}
}

// forget takes a finished job out of the table. Whoever holds it can still read it.
func (js *Jobs) forget(j *job) {
	if i := slices.Index(js.all, j); i >= 0 {
		j.eachOutput((*sshjob.Output).Release)
		js.all = slices.Delete(js.all, i, i+1)
	}
}

// start runs a planned fleet. The caller must attend it.
func (js *Jobs) start(f *fleet, permit *policy.Permit, label string) (*job, error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if err := js.makeRoom(f.request); err != nil {
		return nil, err
	}
	kept := *f.request
	kept.Call = nil // a job outlives its call, and need not hold the message
	f.request = &kept
	j := &job{
		fleet: f, id: digest.Random(8), label: text.Clip(label, maxListedCommand), permit: permit,
		done: make(chan struct{}), attended: true,
	}
	j.stopped, j.stop = context.WithCancelCause(context.Background())
	j.admitting, j.halt = context.WithCancelCause(j.stopped)
	j.abandoned, j.abandon = context.WithCancel(context.Background())
	for _, run := range f.runs {
		run.output = sshjob.NewOutput(&js.budget, len(f.runs))
	}
	if !f.many {
		f.runs[0].digest = digest.Of(f.runs[0].command)
	}
	js.all = append(js.all, j)
	go j.runAll()
	return j, nil
}

// find returns one of an endpoint's jobs.
func (js *Jobs) find(endpoint, id string) (*job, error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, j := range js.all {
		if j.id == id && j.owner() == endpoint {
			return j, nil
		}
	}
	return nil, fault.New(fault.JobNotFound, "no job %.40q is kept; a restart forgets all jobs, and newer ones push out finished ones. Its command may have run: check its effects before repeating it", id)
}

// leave ends the call that started j. A job whose ID nobody needs is not kept.
func (js *Jobs) leave(j *job, keep bool) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if !keep && j.finished() {
		js.forget(j)
	}
	js.evict(func() bool { return len(js.all) > j.request.Limits.MaxJobs })
}

type jobStatusInput struct {
	JobID       string `json:"jobID"`
	WaitSeconds *int   `json:"waitSeconds" min:"0" max:"3600" doc:"Longest wait for the job to end. Default 45."`
	Offset      *int64 `json:"offset" min:"0" doc:"Read output from this byte; pass the last nextOffset."`
	NodeID      string `json:"nodeID" doc:"Whose output, in a job on several nodes."`
}

type jobInfo struct {
	JobID     string    `json:"jobID"`
	NodeID    string    `json:"nodeID"` // the first
	MoreNodes int       `json:"moreNodes,omitempty"`
	Command   string    `json:"command"`
	Status    string    `json:"status"`
	StartedAt time.Time `json:"startedAt"`
}

type jobList struct {
	Jobs    []jobInfo `json:"jobs"` // running ones first, then newest first
	Omitted int       `json:"omittedJobs,omitempty"`
	Status  string    `json:"status"`
}

func (js *Jobs) list(endpoint string) jobList {
	js.mu.Lock()
	defer js.mu.Unlock()
	running, ended := []jobInfo{}, []jobInfo{}
	for _, j := range slices.Backward(js.all) {
		if j.owner() != endpoint {
			continue
		}
		info := jobInfo{j.id, j.runs[0].node.ID, len(j.runs) - 1, j.label, j.status(), j.began.UTC().Truncate(time.Second)}
		if info.Status == statusRunning {
			running = append(running, info)
		} else {
			ended = append(ended, info)
		}
	}
	// A running job is never left out, since it could not be stopped without its ID.
	all := append(running, ended...)
	return fit(len(all), len(running), func(n int) jobList { return jobList{all[:n], len(all) - n, statusSuccess} })
}

func planJobStatus(ctx context.Context, r *request, in jobStatusInput) (*operation, error) {
	if in.JobID == "" {
		return &operation{answer: r.svc.Jobs.list(r.endpoint.Name)}, nil
	}
	j, err := r.svc.Jobs.find(r.endpoint.Name, in.JobID)
	if err != nil {
		return nil, err
	}
	one, err := j.pick(r, in)
	if err != nil {
		return nil, err
	}
	wait := waitFor(in.WaitSeconds)
	if in.Offset != nil {
		if size, _ := one.output.Sum(); *in.Offset > size {
			return nil, fault.New(fault.InvalidArguments, "the output has only %d bytes so far; pass the last nextOffset", size)
		} else if size-*in.Offset >= maxOutput {
			wait = 0 // a full page is there
		}
	}
	return &operation{answer: j.await(ctx, wait, one, in.Offset), Summary: j.mention()}, nil
}

// await reports on the job once it has ended, or after wait.
func (j *job) await(ctx context.Context, wait time.Duration, one *run, offset *int64) commandResult {
	select {
	case <-j.done:
	case <-ctx.Done():
	case <-time.After(wait):
	}
	result := j.report(one, offset)
	result.JobID = j.id
	return result
}

// pick returns the run that a status call is about, or nil for a whole fleet.
func (j *job) pick(r *request, in jobStatusInput) (*run, error) {
	switch {
	case in.NodeID != "":
		id := in.NodeID
		if n, err := r.node(id); err == nil {
			id = n.ID
		}
		if i := slices.IndexFunc(j.runs, func(run *run) bool { return run.node.ID == id }); i >= 0 {
			return j.runs[i], nil
		}
		return nil, fault.New(fault.InvalidArguments, "job %s has no node %.80q; leave nodeID out to see its nodes", j.id, id)
	case in.Offset != nil && len(j.runs) == 1:
		return j.runs[0], nil
	case in.Offset != nil:
		return nil, fault.New(fault.InvalidArguments, "job %s ran on several nodes; give nodeID with offset", j.id)
	}
	return j.only(), nil
}

func (j *job) mention() policy.Summary {
	return policy.Summary{Facts: []policy.Fact{{Label: "job", Value: j.id + " of operation " + j.permit.OpID()}}}
}

type jobCancelInput struct {
	JobID string `json:"jobID" required:"true"`
}

func planJobCancel(_ context.Context, r *request, in jobCancelInput) (*operation, error) {
	j, err := r.svc.Jobs.find(r.endpoint.Name, in.JobID)
	if err != nil {
		return nil, err
	}
	return &operation{Summary: j.mention(), act: func(ctx context.Context, _ *policy.Permit) (any, error) {
		j.stop(errCancelled)
		return j.await(ctx, defaultWait, j.only(), nil), nil
	}}, nil
}
