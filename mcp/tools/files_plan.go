package tools

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
)

type fileNode struct {
	NodeID string `json:"nodeID" required:"true"`
	Sudo   bool   `json:"sudo" doc:"Act as root. Needs approval."`
}

// A place is a path that a call names, and what the call does there.
type place struct {
	name   string
	access policy.Access
	follow bool   // a link as the last name
	inside string // if name is a directory, the entry in it that is meant
}

// A fileJob is what one file tool would do at its places.
type fileJob struct {
	places []place
	facts  []policy.Fact
	// check refuses what cannot work: before anyone is asked where it can see the
	// places, and always just before act.
	check func(at []files.Location) error
	act   func(ctx context.Context, remote *files.Files, at []files.Location) (any, error)
}

// A filePlan is the operation for a fileJob, with what was seen on the way.
type filePlan struct {
	*operation
	remote *files.Files // without sudo
	at     []files.Location
	seen   bool // false if what is there could not, or may not, be told yet
}

var sudoRating = policy.Rating{Risk: policy.Moderate, Reason: "uses sudo"}

// planFiles rates a job on the requested and the resolved paths. It looks as the
// login account, so that nothing runs as root before approval. A path that turns
// out to lead elsewhere than was approved is refused.
func (r *request) planFiles(ctx context.Context, in fileNode, job fileJob) (filePlan, error) {
	n, err := r.node(in.NodeID)
	if err != nil {
		return filePlan{}, err
	}
	var rating policy.Rating
	if in.Sudo {
		if err := command.CheckFileSudo(n); err != nil {
			return filePlan{}, err
		}
		rating = rating.Max(sudoRating)
	}
	plan := filePlan{remote: r.svc.Files.On(n, false), seen: true}
	var shown []string
	for _, p := range job.places {
		if err := files.CheckPath(p.name); err != nil {
			return filePlan{}, err
		}
		l := files.Location{Named: p.name, Path: path.Clean(p.name)}
		blocked := path.IsAbs(p.name) && p.inside == "" && r.Rules.RatePath(p.access, p.name).Risk == policy.Blocked
		if !blocked {
			l, err = p.resolve(ctx, plan.remote)
		}
		look := r.rateLook(l.Named, l.Path)
		guarded := blocked || look.Risk > policy.Safe
		if err != nil && !(l.Answered(err) && (guarded || in.Sudo)) {
			return filePlan{}, err
		}
		plan.seen, err = plan.seen && err == nil && !guarded, nil
		rating = r.Rules.RatePath(p.access, l.Named, l.Path).Max(look).Max(rating)
		plan.at, shown = append(plan.at, l), append(shown, slices.Compact([]string{p.name, l.Path})...)
	}
	if plan.seen {
		if err := job.check(plan.at); err != nil {
			return filePlan{}, err
		}
	}
	plan.operation = on(n, rating)
	plan.Sudo, plan.Paths, plan.Facts = in.Sudo, shown, job.facts
	plan.act = func(ctx context.Context, _ *policy.Permit) (any, error) {
		remote := r.svc.Files.On(n, in.Sudo)
		if rating.Risk == policy.Safe && plan.seen {
			return job.act(ctx, remote, plan.at) // reading looks at the path again by itself
		}
		return job.run(ctx, n, remote, plan.at)
	}
	return plan, nil
}

// rateLook rates learning what is at a path. Above safe, not even its existence
// is told before approval. A ".." gives away whether the name before it exists.
func (r *request) rateLook(named, resolved string) policy.Rating {
	const maxClimbs = 16
	paths := []string{named, resolved}
	for i := 1; i < len(named); i++ {
		if strings.HasPrefix(named[i:], "/../") || named[i:] == "/.." {
			paths = append(paths, named[:i])
		}
	}
	if len(paths)-2 > maxClimbs {
		return policy.Rating{Risk: policy.Moderate, Reason: "the path has too many .. to follow"}
	}
	return r.Rules.RatePath(policy.List, paths...)
}

// run acts on a fresh look at the places, since approval may have taken long.
func (job fileJob) run(ctx context.Context, n *sshx.Node, remote *files.Files, approved []files.Location) (any, error) {
	var written []string
	for i, p := range job.places {
		if p.access >= policy.Write {
			written = append(written, n.HostPort()+approved[i].Path)
		}
	}
	slices.Sort(written)
	for _, key := range slices.Compact(written) {
		unlock, err := lockPath(ctx, key)
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	at := make([]files.Location, len(job.places))
	for i, p := range job.places {
		var err error
		if at[i], err = p.resolve(ctx, remote); err != nil {
			return nil, err
		}
		if at[i].Path != approved[i].Path {
			return nil, fault.New(fault.PathChanged, "%q leads to %q, not to %q as approved, so nothing was done; call again with the path you mean",
				p.name, at[i].Path, approved[i].Path)
		}
	}
	if err := job.check(at); err != nil {
		return nil, err
	}
	return job.act(ctx, remote, at)
}

func (p place) resolve(ctx context.Context, remote *files.Files) (files.Location, error) {
	l, err := remote.Resolve(ctx, p.name, p.follow)
	switch {
	case err != nil || l.Info == nil:
	case l.Info.Mode.IsDir() && p.inside != "":
		return remote.Resolve(ctx, p.name+"/"+p.inside, p.follow)
	case !l.Info.Mode.IsDir() && strings.HasSuffix(p.name, "/"):
		err = fault.New(fault.NotDirectory, "%q ends in a slash but is a file or a link; leave the slash out", p.name)
	}
	return l, err
}

// pathLocks holds a channel for each remote path that a tool is changing.
var pathLocks sync.Map

func lockPath(ctx context.Context, key string) (unlock func(), err error) {
	mine := make(chan struct{})
	for {
		held, taken := pathLocks.LoadOrStore(key, mine)
		if !taken {
			return func() { pathLocks.Delete(key); close(mine) }, nil
		}
		select {
		case <-held.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// fileTarget refuses a place where no ordinary file can be written.
func fileTarget(l files.Location) error {
	if l.Info != nil {
		return l.Regular()
	}
	if strings.HasSuffix(l.Named, "/") {
		return fault.New(fault.NotFound, "the directory %q does not exist; make it with xops_fs_mkdir, or name a file", l.Path)
	}
	return l.HasParent()
}

// done is the result of a tool that has only a path to report.
type done struct {
	Path   string `json:"path"`
	Status string `json:"status"`
}

func doneAt(l files.Location) done { return done{l.Path, "success"} }
