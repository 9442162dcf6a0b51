package transfer

import (
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/files"
)

const maxRequestID = 128

// A Request is a caller's arguments. Records keep its digest, so its fields must
// stay as they are.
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

// A Checked is a request that was checked on its node. Nothing has changed yet.
type Checked struct {
	// Refusal is what the node showed that dooms the transfer. The caller decides
	// whether that may be told before approval; using the Checked returns it.
	Refusal error

	endpoint string
	binding  string
	node     *sshx.Node
	spec     spec
	source   source // of a download
}

// Path is the remote path with its directory resolved.
func (c *Checked) Path() string { return c.spec.RemotePath }

// Size is the number of bytes to move.
func (c *Checked) Size() int64 { return c.spec.Size }

// checkForTask checks the arguments that only a task has.
func (req Request) checkForTask() error {
	if req.RequestID == "" || len(req.RequestID) > maxRequestID {
		return fault.New(fault.InvalidArguments,
			"requestID must have 1 to %d bytes; make up a new one for each file", maxRequestID)
	}
	if req.Direction == Upload && !isHex(req.SHA256, sha256Bytes) {
		return fault.New(fault.InvalidArguments,
			"sha256 must be 64 lower-case hex digits; take it from `sha256sum FILE`")
	}
	return nil
}

// check looks at the limits and the node, so that nobody is asked to approve what
// is bound to fail.
func (req Request) check(ctx context.Context, remote *files.Files, n *sshx.Node, limits Limits) (*Checked, error) {
	if !strings.HasPrefix(req.RemotePath, "/") || strings.HasSuffix(req.RemotePath, "/") {
		return nil, fault.New(fault.InvalidPath, "remotePath must be absolute and end in the file's name")
	}
	if err := limits.checkSize(req.Size); err != nil {
		return nil, err
	}
	remote.Warm(req.Size)
	if req.Direction == Download {
		remote.Expect()
	}
	at, err := remote.Resolve(ctx, req.RemotePath, false)
	if !at.Answered(err) {
		return nil, err
	}
	c := &Checked{endpoint: req.Endpoint, node: n, spec: req.specAt(n, at.Path)}
	switch {
	case err != nil:
		c.Refusal = err
	case !utf8.ValidString(at.Path): // a record could not hold it
		c.Refusal = fault.New(fault.InvalidPath,
			"remotePath resolves to %q, which is not UTF-8; use another directory", at.Path)
	case req.Direction == Download:
		c.Refusal = c.checkDownload(ctx, remote, at, limits)
	default:
		c.Refusal = c.checkUpload(ctx, remote, at)
	}
	return c, nil
}

func (req Request) specAt(n *sshx.Node, resolvedPath string) spec {
	return spec{
		RequestID:     req.RequestID,
		RequestDigest: digest.Of(req),
		RequestedPath: req.RemotePath,
		Direction:     req.Direction,
		NodeID:        n.ID,
		TargetID:      n.TargetID(),
		Host:          n.Machine(),
		RemotePath:    resolvedPath,
		Size:          req.Size,
		SHA256:        req.SHA256,
		Overwrite:     req.Overwrite,
	}
}

func (c *Checked) checkDownload(ctx context.Context, remote *files.Files, at files.Location, limits Limits) error {
	if err := at.Regular(); err != nil {
		return err
	}
	c.setSource(source{
		Source: files.Source{Path: at.Path, Size: at.Info.Size, ModTime: at.Info.ModTime},
		seenAt: time.Now(),
	})
	if err := limits.checkSize(at.Info.Size); err != nil {
		return err
	}
	return remote.CheckReadable(ctx, at)
}

func (c *Checked) setSource(s source) {
	c.source = s
	c.spec.Size = s.Size
	c.spec.SourceModTime = s.ModTime.UnixNano()
}

func (c *Checked) checkUpload(ctx context.Context, remote *files.Files, at files.Location) error {
	if err := c.spec.checkDestination(at); err != nil {
		return err
	}
	if c.spec.Overwrite {
		if err := remote.CanReplace(ctx); err != nil {
			return err
		}
	}
	return remote.CheckWritable(ctx, at)
}

// checkDestination refuses what an upload may not take the place of.
func (s *spec) checkDestination(at files.Location) error {
	if at.Info == nil {
		return at.HasParent()
	}
	if err := at.Regular(); err != nil {
		return err
	}
	if !s.Overwrite {
		return files.ErrExists(s.RemotePath)
	}
	return nil
}
