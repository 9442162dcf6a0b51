package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/files"
	"xops/store"
)

const maxRequestID = 128

// A Request is a caller's arguments.
type Request struct {
	Endpoint   string
	RequestID  string
	Direction  Direction
	NodeID     string
	RemotePath string
	Size       int64 // these three are for uploads
	SHA256     string
	Overwrite  bool
}

// A Plan is a request that was checked on its node. Nothing has changed yet.
type Plan struct {
	// Refusal is what the node showed that dooms the transfer. The caller decides
	// whether that may be told before approval; using the plan returns it.
	Refusal error

	node *sshx.Node
	spec spec
	grant
}

// Path is the remote path with its directory resolved.
func (p *Plan) Path() string { return p.spec.RemotePath }

// Size is the number of bytes to move.
func (p *Plan) Size() int64 { return p.spec.Size }

func (s *Service) checkRequest(req Request) error {
	switch path, recorded := req.RemotePath, s.lock != nil; {
	case recorded && (req.RequestID == "" || len(req.RequestID) > maxRequestID):
		return fault.New(fault.InvalidArguments, "requestID must have 1 to %d bytes; make up a new one for each file", maxRequestID)
	case recorded && req.Direction == Upload && !IsHex(req.SHA256, 64):
		return fault.New(fault.InvalidArguments, "sha256 must be 64 lower-case hex digits; take it from `sha256sum FILE`")
	case !strings.HasPrefix(path, "/") || strings.HasSuffix(path, "/"):
		return fault.New(fault.InvalidPath, "remotePath must be absolute and end in the file's name")
	}
	return s.checkSize(req.Size)
}

func (s *Service) checkSize(size int64) error {
	if limit := s.opts.Limits.MaxFileBytes; size < 0 || size > limit {
		return fault.New(fault.FileTooLarge, "%d bytes is not from 0 to mcp.max_file_bytes (%d); split the file, or have an operator raise the limit", size, limit)
	}
	return nil
}

// Plan checks a request against the limits and the node, so that nobody is asked
// to approve what is bound to fail.
func (s *Service) Plan(ctx context.Context, req Request, n *sshx.Node, binding string) (*Plan, error) {
	if err := s.checkRequest(req); err != nil {
		return nil, err
	}
	remote := s.opts.Files.On(n, false)
	if remote.Warm(req.Size); req.Direction == Download {
		remote.Expect()
	}
	loc, err := remote.Resolve(ctx, req.RemotePath, false)
	if !loc.Answered(err) {
		return nil, err
	}
	p := &Plan{node: n, grant: grant{Endpoint: req.Endpoint, Binding: binding}, spec: spec{
		RequestID: req.RequestID, RequestDigest: digest.Of(req), RequestedPath: req.RemotePath, Direction: req.Direction,
		NodeID: n.ID, TargetID: n.TargetID(), Host: hostOf(n), RemotePath: loc.Path,
		Size: req.Size, SHA256: req.SHA256, Overwrite: req.Overwrite,
	}}
	switch {
	case err != nil:
	case !utf8.ValidString(loc.Path): // a record could not hold it
		err = fault.New(fault.InvalidPath, "remotePath resolves to %q, which is not UTF-8; use another directory", loc.Path)
	case req.Direction == Download:
		if err = loc.Regular(); err == nil {
			p.spec.Size, p.spec.SourceModTime = loc.Info.Size, loc.Info.ModTime.UnixNano()
			err = s.checkSize(p.spec.Size)
		}
	case req.Overwrite:
		err = cmp.Or(p.spec.checkDestination(loc), remote.CanReplace(ctx))
	default:
		err = p.spec.checkDestination(loc)
	}
	// A lock explains more than the file that its upload may have left there.
	p.Refusal, err = err, s.checkServiceLocks(&p.spec)
	s.mu.Lock()
	defer s.mu.Unlock()
	return p, cmp.Or(err, s.checkRoom(&p.spec))
}

// hostOf spells a host as TargetID does: in lower case, with no final dot.
func hostOf(n *sshx.Node) string {
	return strings.Replace(strings.ToLower(n.HostPort()), ".:", ":", 1)
}

// checkDestination refuses what an upload may not take the place of.
func (s *spec) checkDestination(loc files.Location) error {
	if loc.Info == nil {
		return loc.HasParent()
	}
	if err := loc.Regular(); err != nil || s.Overwrite {
		return err
	}
	return files.ErrExists(s.RemotePath)
}

// checkRoom checks that a task can be added. s.mu is held.
func (s *Service) checkRoom(sp *spec) error {
	if err := cmp.Or(context.Cause(s.life), s.broken); err != nil {
		return err
	}
	now, ready, kept := time.Now(), 0, 0
	for _, t := range s.tasks {
		r := t.Load()
		if err := r.checkLock(sp); err != nil {
			return err
		}
		if r.State == Ready && !r.overdue(now) {
			ready++
		}
		if !r.outlived(now) {
			kept++
		}
	}
	switch limits := s.opts.Limits; {
	case ready >= limits.MaxReady:
		return fault.New(fault.TransferBusy, "%d tasks wait to start (mcp.max_ready_transfers); run or cancel some, then repeat this call", ready)
	case kept >= limits.MaxRecords:
		return fault.New(fault.TransferBusy, "%d tasks are on record (mcp.max_transfer_records); wait for old ones to pass mcp.transfer_retention, or have an operator raise the limit", kept)
	}
	return nil
}

// checkLock refuses an upload to where r left an unknown outcome.
func (r *record) checkLock(sp *spec) error {
	if !r.inDoubt() || !r.Spec.sameDestination(sp) {
		return nil
	}
	return fault.New(fault.TransferConflict, "%q is locked, because the outcome of upload %s to it is unknown; use another name, or ask an operator to settle that task with `xops mcp recover`", sp.RemotePath, r.ID)
}

// newRecord is a ready task, under the permit whose audit fields e holds.
func (s *Service) newRecord(p *Plan, e store.Entry) *record {
	now, g := time.Now().UTC(), p.grant
	g.Tool, g.Client, g.Risk, g.Decision, g.Route, g.ApprovedBy, g.ApprovalID = e.Tool, e.Client, e.Risk, e.Decision, e.Route, e.ApprovedBy, e.ApprovalID
	return &record{
		Version: recordVersion, ID: digest.Random(16), OperationID: e.OpID, Spec: p.spec, Grant: g,
		CreatedAt: now, StartBefore: now.Add(s.opts.Limits.StartWindow), StatusExpiresAt: now.Add(s.opts.Limits.Retention),
		progress: progress{State: Ready, UpdatedAt: now},
	}
}

// Earlier returns the ID of the task that this request already made, if any.
func (s *Service) Earlier(req Request) (id string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.earlierLocked(req.Endpoint, req.RequestID, digest.Of(req))
}

func (s *Service) earlierLocked(endpoint, requestID, digest string) (string, error) {
	now := time.Now()
	for id, t := range s.tasks {
		switch r := t.Load(); {
		case r.Spec.RequestID != requestID || r.Grant.Endpoint != endpoint || r.legacy() || r.outlived(now):
		case r.Spec.RequestDigest != digest:
			return "", fault.New(fault.TransferConflict, "this requestID made task %s with other arguments; use a new requestID", id)
		default:
			return id, nil
		}
	}
	return "", nil
}

// Prepare records an approved plan as a ready task.
func (s *Service) Prepare(p *Plan, permit store.Entry) (Prepared, error) {
	if p.Refusal != nil {
		return Prepared{}, p.Refusal
	}
	r, t := s.newRecord(p, permit), new(task)
	credential := r.newCredential()
	t.Store(r)
	t.mu.Lock() // a repeat of the request waits here until the record is on disk
	defer t.mu.Unlock()
	s.mu.Lock()
	id, err := s.earlierLocked(p.Endpoint, p.spec.RequestID, p.spec.RequestDigest)
	if id == "" && err == nil {
		if err = s.checkRoom(&p.spec); err == nil {
			s.tasks[r.ID] = t
		}
	}
	s.mu.Unlock()
	if id != "" {
		return s.Reissue(p.Endpoint, id)
	} else if err != nil {
		return Prepared{}, err
	}

	if err = s.stopIfUnwritten(s.dir.Create(r.ID, r)); errors.Is(err, store.ErrTooLarge) {
		err = fault.New(fault.RecordTooLarge, "the task's record would pass 64 KiB; use a shorter path")
	}
	if err != nil {
		s.forget(r.ID)
		lost := *r
		lost.apply(onFail, err)
		t.Store(&lost)
		return Prepared{}, err
	}
	s.opts.Files.On(p.node, false).Warm(p.spec.Size)
	if err := s.audit(r, "authorized", string(Ready)); err != nil {
		s.stepLocked(t, onFail, err)
		return Prepared{}, err
	}
	return s.prepared(t.status(), credential), nil
}

// newCredential keeps only the digest of what it returns.
func (r *record) newCredential() string {
	credential := digest.Random(32)
	r.TokenDigest = digest.Sum([]byte(credential))
	return credential
}

// Reissue answers a repeated request. A ready task gets a new credential in
// place of the old one, and no more time.
func (s *Service) Reissue(endpoint, id string) (Prepared, error) {
	t, err := s.owned(endpoint, id)
	if err != nil {
		return Prepared{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.Load()
	if next.State != Ready {
		return s.prepared(t.status(), ""), nil
	}
	if _, stale := s.currentNode(&next); stale != nil {
		s.stepLocked(t, onFail, stale)
		return s.prepared(t.status(), ""), nil
	}
	if data, _ := s.dir.Read(id); len(data) >= store.MaxRecord-reserve {
		return Prepared{}, fault.New(fault.RecordTooLarge, "task %s has no room to record another credential; use the last one, or a new requestID", id)
	}
	credential := next.newCredential()
	if err := s.save(t, next, string(Ready)); err != nil {
		return Prepared{}, err
	}
	return s.prepared(t.status(), credential), nil
}

// In both commands echo is the shell's own, so the credential is in no argv.
// -q ignores a .curlrc, which could add retries or a trace. Without -L, curl would
// take a redirect for success. A proxy would see the credential.
const (
	curl         = `echo 'Authorization: %s' | curl -q -fsSgL --max-redirs 0 --noproxy '*' -H @- `
	curlUpload   = curl + `-H 'Content-Type: application/octet-stream' -T 'LOCAL_FILE' '%s'`
	curlDownload = `(f='LOCAL_FILE'; [ ! -e "$f" ] || { echo "$f exists" >&2; exit 1; }; ` +
		`t=$(mktemp -- "$(dirname -- "$f")/.xops-download-XXXXXX") || exit; trap 'rm -f -- "$t"' EXIT; ` +
		curl + `-o "$t" '%s' && [ $(wc -c <"$t") -eq %d ] && ln -- "$t" "$f")`
)

func (s *Service) prepared(st Status, credential string) Prepared {
	url := s.opts.PublicURL + PathPrefix + st.ID
	p := Prepared{Task: st, StatusURL: url, CancelURL: url, Next: "This requestID's task is already " + string(st.State) + ". " + st.Next()}
	if credential == "" {
		return p
	}
	bearer := "Bearer " + credential
	p.URL, p.Method, p.Headers = url+"/content", st.Direction.Method(), map[string]string{"Authorization": bearer}
	p.Run = &Commands{XOps: fmt.Sprintf("xops transfer %s --server '%s' --task task.json --file 'LOCAL_FILE'", st.Direction, s.opts.PublicURL)}
	p.Next = "Nothing has moved yet. Before startBefore, run one of the commands in run, once, in your own shell, with LOCAL_FILE filled in. " +
		"For xops, first save this whole object as task.json (mode 0600; delete it afterwards). " +
		"If your shell refuses the command or has no network, ask the user to run it. "
	if st.Direction == Upload {
		p.Headers["Content-Type"] = "application/octet-stream"
		p.Run.Curl = fmt.Sprintf(curlUpload, bearer, p.URL)
		p.Next += "Only state completed is success; otherwise call xops_transfer_status, and never resend."
	} else {
		p.Run.Curl = fmt.Sprintf(curlDownload, bearer, p.URL, st.Size)
		p.Next += "Exit status 0 means the file is saved; otherwise call xops_transfer_status."
	}
	return p
}
