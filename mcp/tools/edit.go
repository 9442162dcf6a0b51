package tools

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
)

const (
	maxEditBytes = 32 << 20
	contextLines = 3
	contextBytes = 1 << 10 // on each side, should lines be long
)

type editInput struct {
	pathInput
	OldText        string `json:"oldText" required:"true" doc:"Exact, and long enough to occur once."`
	NewText        string `json:"newText" required:"true"`
	ExpectedSHA256 string `json:"expectedSHA256" doc:"Refuse unless the file has this digest."`
	inPlaceInput
}

type editResult struct {
	Line   int    `json:"line"`
	Size   int    `json:"size"`
	SHA256 string `json:"sha256"`
	done
}

// An edit is a file's content and the one place in it that is to change.
type edit struct {
	before []byte
	sum    string
	at     int
}

func editFile(ctx context.Context, r *request, in editInput) (*operation, error) {
	if in.OldText == "" || in.OldText == in.NewText {
		return nil, fault.New(fault.InvalidArguments, "oldText must not be empty or equal to newText; to write a whole file use xops_write_file")
	}
	var e *edit
	var plan filePlan
	plan, err := r.planFiles(ctx, in.fileNode, fileJob{
		places: []place{{name: in.Path, access: policy.Write, follow: true}},
		check:  func(at []files.Location) error { return at[0].Regular() },
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (_ any, err error) {
			if e == nil {
				if seen := plan.at[0].Info; seen != nil && *seen != *at[0].Info {
					return nil, files.ErrChanged(at[0].Path)
				}
				if e, err = in.find(ctx, remote, at[0]); err != nil {
					return nil, err
				}
			}
			after := slices.Concat(e.before[:e.at], []byte(in.NewText), e.before[e.at+len(in.OldText):])
			result := editResult{lineAt(e.before, e.at), len(after), digest.Sum(after), doneAt(at[0])}
			r.details = "sha256 from " + e.sum + " to " + result.SHA256
			return result, remote.Write(ctx, at[0], after, files.WriteOptions{InPlace: in.InPlace, Expect: e.before})
		},
	})
	if err != nil {
		return nil, err
	}
	// A failed match or a line of context gives a file's content away. So it is
	// read before approval only if xops_read_file could read it unasked.
	l, verdict := plan.at[0], &plan.verdicts[0]
	read := r.Rules.RatePath(policy.Read, l.Named, l.Path)
	verdict.Rating = verdict.Rating.Max(read)
	if plan.seen && r.Rules.Decide(verdict.Node, read, nil) == policy.Allow {
		// A caller that can neither read nor approve must not learn by guessing.
		blind := !r.Offers(r.endpoint.Name, "xops_read_file") && r.Rules.Decide(verdict.Node, verdict.Rating, nil) > policy.Ask
		if e, err = in.find(ctx, plan.remote, l); err != nil && !blind && !(in.Sudo && fault.Is(err, fault.PermissionDenied)) {
			return nil, err
		}
	}
	// The approval is bound to this, so it is void once the file has changed.
	action, change := "edit the file", diff(in.OldText, in.NewText)
	if e != nil {
		action += fmt.Sprintf(" (sha256 %s) at line %d", e.sum, lineAt(e.before, e.at))
		above, below := around(e.before, e.at, e.at+len(in.OldText))
		change = diff(above+in.OldText+below, above+in.NewText+below)
	} else {
		plan.bound = l.Info
	}
	plan.Facts = []policy.Fact{in.note(action), {Label: "Diff", Value: change, Content: true}}
	return plan.operation, nil
}

func (in editInput) find(ctx context.Context, remote *files.Files, l files.Location) (*edit, error) {
	tooLarge := fault.New(fault.TooLarge, "%q is over the %d MiB that can be edited; use a command", l.Path, maxEditBytes>>20)
	if l.Info.Size > maxEditBytes {
		return nil, tooLarge
	}
	chunk, err := remote.Read(ctx, l, 0, maxEditBytes)
	if err != nil {
		return nil, err
	}
	data, old := chunk.Data, []byte(in.OldText)
	e := &edit{data, digest.Sum(data), bytes.Index(data, old)}
	switch {
	case !chunk.EOF:
		return nil, tooLarge
	case in.ExpectedSHA256 != "" && !strings.EqualFold(in.ExpectedSHA256, e.sum):
		return nil, fault.New(fault.FileChanged, "%q has sha256 %s, not the expected one; read it again", l.Path, e.sum)
	case e.at < 0 && bytes.Contains(data, bytes.ReplaceAll(old, []byte("\n"), []byte("\r\n"))):
		return nil, fault.New(fault.NoMatch, `lines in %q end in CRLF; write them with \r\n in oldText and newText`, l.Path)
	case e.at < 0:
		return nil, fault.New(fault.NoMatch, "oldText does not occur in %q; read the file and copy the text exactly, with its spaces and tabs", l.Path)
	}
	if next := bytes.Index(data[e.at+1:], old); next >= 0 {
		return nil, fault.New(fault.ManyMatches, "oldText occurs more than once in %q, first at lines %d and %d; add the text around the one you mean",
			l.Path, lineAt(data, e.at), lineAt(data, e.at+1+next))
	}
	return e, nil
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }

// around returns the rest of the lines that from and to lie in, and a few more.
func around(data []byte, from, to int) (above, below string) {
	before := strings.SplitAfter(string(data[max(from-contextBytes, 0):from]), "\n")
	after := strings.SplitAfter(string(data[to:min(to+contextBytes, len(data))]), "\n")
	return strings.Join(before[max(len(before)-contextLines-1, 0):], ""), strings.Join(after[:min(contextLines+1, len(after))], "")
}

// diff marks the lines between those that both texts begin and end with.
func diff(before, after string) string {
	a, b := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	head, tail := 0, 0
	for head < min(len(a), len(b)) && a[head] == b[head] {
		head++
	}
	for head+tail < min(len(a), len(b)) && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	endsDiffer := strings.HasSuffix(before, "\n") != strings.HasSuffix(after, "\n")
	marked := func(mark string, lines []string) string {
		var out strings.Builder
		for _, line := range lines {
			line, ended := strings.CutSuffix(line, "\n")
			if out.WriteString(mark + line + "\n"); !ended && endsDiffer {
				out.WriteString("\\ No newline at the end\n")
			}
		}
		return out.String()
	}
	return marked(" ", a[max(head-contextLines, 0):head]) + marked("-", a[head:len(a)-tail]) +
		marked("+", b[head:len(b)-tail]) + marked(" ", a[len(a)-tail:][:min(tail, contextLines)])
}
