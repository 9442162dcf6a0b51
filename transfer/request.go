package transfer

import (
	"strings"

	"xops/internal/base/fault"
	"xops/policy/gate"
)

const maxRequestID = 128

// A Request is the arguments of a call that prepares a task. Records keep its
// digest, so its fields must stay as they are, and a new one be left out when empty.
type Request struct {
	Endpoint   string // the caller's Key, here and wherever this package names an endpoint
	RequestID  string
	Direction  Direction
	NodeID     string
	RemotePath string
	Size       int64 // these four are for uploads
	SHA256     string
	Overwrite  bool
	Mode       string `json:",omitempty"`
}

// Effect checks a request as far as that needs no node, and returns what the gate
// must admit before [Tasks.Prepare]. node is the one that the request names.
func (ts *Tasks) Effect(req Request, node gate.Node) (gate.Effect, error) {
	if req.RequestID == "" || len(req.RequestID) > maxRequestID {
		return nil, fault.New(fault.InvalidArguments,
			"requestID must have 1 to %d bytes; make up a new one for each file", maxRequestID)
	}
	if req.Direction == Upload && !isHex(req.SHA256, sha256Bytes) {
		return nil, fault.New(fault.InvalidArguments,
			"sha256 must be 64 lower-case hex digits; take it from `sha256sum FILE`")
	}
	if err := ts.options.Limits.checkArguments(req.RemotePath, req.Size); err != nil {
		return nil, err
	}
	check := func(terms gate.TransferTerms) error {
		if err := ts.options.Limits.checkSize(terms.Size); err != nil {
			return err
		}
		ts.mu.Lock()
		defer ts.mu.Unlock()
		return ts.checkRoomToPrepareLocked(req.Endpoint, new(specOf(terms)))
	}
	if req.Direction == Download {
		return gate.Download{Node: node, Path: req.RemotePath, Check: check}, nil
	}
	return gate.Upload{
		Node:      node,
		Path:      req.RemotePath,
		Size:      req.Size,
		SHA256:    req.SHA256,
		Overwrite: req.Overwrite,
		Mode:      req.Mode,
		Check:     check,
	}, nil
}

// checkArguments is for both transports.
func (l Limits) checkArguments(remotePath string, size int64) error {
	if !strings.HasPrefix(remotePath, "/") || strings.HasSuffix(remotePath, "/") {
		return fault.New(fault.InvalidPath, "remotePath must be absolute and end in the file's name")
	}
	return l.checkSize(size)
}

// specOf is the terms as a record has them, without what only a request knows.
func specOf(terms gate.TransferTerms) spec {
	s := spec{
		Direction:     Upload,
		NodeID:        terms.NodeID,
		TargetID:      terms.TargetID,
		Host:          terms.Machine,
		RequestedPath: terms.RequestedPath,
		RemotePath:    terms.Path,
		Size:          terms.Size,
		SHA256:        terms.SHA256,
		Overwrite:     terms.Overwrite,
	}
	if !terms.Upload {
		s.Direction = Download
	}
	return s
}

// terms are what a resumed permit needs of a record.
func (s *spec) terms() gate.TransferTerms {
	return gate.TransferTerms{Upload: s.Direction == Upload, NodeID: s.NodeID, Path: s.RemotePath}
}

// A target is one account on one machine.
type target struct {
	machine string // as sshx.Node.Machine
	account string // as sshx.Node.TargetID
}

func (s *spec) target() target { return target{machine: s.Host, account: s.TargetID} }
