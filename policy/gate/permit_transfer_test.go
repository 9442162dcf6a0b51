package gate

import (
	"io"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
)

// admissionOnWeb is what a record would keep of a transfer that g admits now.
func admissionOnWeb(g *Gate) Admission {
	_, binding := g.Current().lookup(Caller{Endpoint: "default"}, "web")
	return Admission{Endpoint: "default", Binding: binding, Tool: "xops_toy"}
}

// The file service has no pool, so a request that got through would panic.
func TestATransferPermitOpensOnlyWhatWasAdmitted(t *testing.T) {
	b := newBench(t)
	g := b.open()
	g.options.Files = files.NewService(nil, nil, files.Options{})
	open := func(permit *TransferPermit) *TransferPath {
		path, err := permit.OpenToStart()
		b.check(err)
		return path
	}
	down := TransferTerms{NodeID: "web", Path: "/file"}
	up := TransferTerms{Upload: true, NodeID: "web", Path: "/file"}
	download := open(g.newTransferPermit("op", admissionOnWeb(g), down))
	upload := open(g.newTransferPermit("op", admissionOnWeb(g), up))
	resumed := open(g.ResumeTransfer("op", admissionOnWeb(g), up))
	used := open(g.newTransferPermit("op", admissionOnWeb(g), up))
	copied := open(new(*used.permit))
	used.permit.moved.Store(true)

	ctx := t.Context()
	for name, err := range map[string]error{
		"a download stages":                  errorOf(download.Stage(ctx, "ab", nil)),
		"a download locks":                   errorOf(download.Lock(ctx)),
		"a download removes":                 download.RemoveTemp(ctx, "ab"),
		"a download reads another path":      errorOf(download.Fetch(ctx, files.Source{Path: "/other"}, io.Discard, nil)),
		"an upload reads":                    errorOf(upload.Fetch(ctx, files.Source{Path: "/file"}, io.Discard, nil)),
		"an upload samples":                  errorOf(upload.Sample(ctx)),
		"an upload stages somewhere else":    errorOf(upload.Stage(ctx, "/../../x", nil)),
		"an upload removes something else":   upload.RemoveTemp(ctx, "/../../x"),
		"an upload stages for a second time": errorOf(used.Stage(ctx, "ab", nil)),
		"a copy of a used permit stages":     errorOf(copied.Stage(ctx, "ab", nil)),
		"a resumed upload stages":            errorOf(resumed.Stage(ctx, "ab", nil)),
	} {
		if err != errWrongPermit {
			t.Errorf("%s: got %v, want %v", name, err, errWrongPermit)
		}
	}
}

// The staged file is nil, so a commit that got through would panic.
func TestAnUploadCommitsOnlyTheApprovedBytes(t *testing.T) {
	terms := TransferTerms{Upload: true, Size: 4, SHA256: digest.SumString("good")}
	for body, want := range map[string]fault.Code{
		"goo":   fault.SizeMismatch,
		"goods": fault.SizeMismatch,
		"evil":  fault.DigestMismatch,
	} {
		checked := &approvedBody{terms: terms, body: strings.NewReader(body), hash: digest.NewHasher()}
		n, err := io.ReadFull(checked, make([]byte, terms.Size))
		if !fault.Is(err, want) || checked.proven || n == int(terms.Size) {
			t.Errorf("%q: %d bytes passed with %v, want %v", body, n, err, want)
		}
	}

	upload := &StagedUpload{terms: TransferTerms{Upload: true, SHA256: terms.SHA256}}
	if err := upload.Commit(t.Context()); err != errWrongPermit {
		t.Errorf("a commit before any content gave %v", err)
	}
	if err := upload.Fill(t.Context(), strings.NewReader(""), nil); !fault.Is(err, fault.DigestMismatch) {
		t.Errorf("an empty body with another digest gave %v", err)
	}
	if err := upload.Commit(t.Context()); err != errWrongPermit {
		t.Errorf("a commit of refused content gave %v", err)
	}
	if err := upload.Fill(t.Context(), strings.NewReader(""), nil); err != errWrongPermit {
		t.Errorf("a second fill gave %v", err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestAStaleTransferPermitLogsButOpensNothing(t *testing.T) {
	b := newBench(t)
	g := b.open()
	terms := TransferTerms{NodeID: "web", Path: "/file"}
	stale := g.ResumeTransfer("op", admissionOnWeb(g), terms)
	b.rules.Threshold = policy.Safe
	b.reload(g)
	for name, permit := range map[string]*TransferPermit{
		"stale":   stale,
		"unbound": g.ResumeTransfer("op", Admission{}, terms),
		"zero":    {},
	} {
		if _, err := permit.Open(); !fault.Is(err, fault.TransferBindingStale) {
			t.Errorf("%s: got %v, want transfer_binding_stale", name, err)
		}
	}
	b.check(stale.Log(TransferNote{}, "expired"))
	if lines := b.entries(); len(lines) != 1 || lines[0].OpID != "op" {
		t.Errorf("logged %+v, want one line of operation op", lines)
	}
}
