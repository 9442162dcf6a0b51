package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/mcp"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
)

const (
	defaultReadBytes = 32 << 10
	maxReadBytes     = 100 << 10
)

func readTools() []tool.Tool {
	return []tool.Tool{
		tool.Define(tool.Spec{
			Name: "read_file", Package: "files", Access: gate.Read, Hints: mcp.Hints{ReadOnly: true},
			Description: tool.Sentences{
				"Read part of a file on a node. Until eof is true, go on with offset=nextOffset.",
				"Binary data comes as base64; a whole file comes with its sha256.",
				"A secret shows as a mask such as [secret:1a2b3c4d], the same for the same value.",
			},
		}, planRead),
		tool.Define(tool.Spec{
			Name: "fs_ls", Package: "files", Access: gate.Read, Hints: mcp.Hints{ReadOnly: true},
			Description: tool.Sentences{"List a directory on a node, sorted by name. While nextOffset is given, go on with it as offset."},
		}, planList),
	}
}

type accountInput struct {
	NodeID string `json:"nodeID" required:"true"`
	Sudo   bool   `json:"sudo" doc:"Act as root. Needs approval."`
}

type pathInput struct {
	accountInput
	Path string `json:"path" required:"true" doc:"Absolute, or from the account's home."`
}

// pathResult is the part that the results of all file tools share.
type pathResult struct {
	Path    string `json:"path"`
	Status  string `json:"status"`
	Warning string `json:"warning,omitempty"`

	ChangeID  string `json:"changeID,omitempty"`
	Unchanged bool   `json:"unchanged,omitempty"`
}

func resultAt(done gate.Done) pathResult {
	return pathResult{Path: done.Path, Status: statusSuccess, Warning: done.Warning, ChangeID: done.ChangeID, Unchanged: done.Unchanged}
}

// fileOperation is the plan of every file tool: one effect on one node, and the
// shape that is given to what it did.
func fileOperation[Result any](
	r tool.Request, in accountInput, effect func(gate.Account) gate.Effect, shape func(gate.Done) Result,
) (gate.Operation, error) {
	node, err := r.Node(in.NodeID)
	if err != nil {
		return gate.Operation{}, err
	}
	act := func(ctx context.Context, permit *gate.Permit) (any, error) {
		done, err := permit.Apply(ctx)
		if err != nil {
			return nil, err
		}
		return shape(done), nil
	}
	return gate.Operation{Effect: effect(gate.Account{Node: node, Sudo: in.Sudo}), Act: act}, nil
}

type readInput struct {
	pathInput
	Offset int64 `json:"offset" min:"0" max:"9007199254740991" doc:"In bytes."`
	Limit  int64 `json:"limit" min:"0" doc:"Bytes: 32768 by default; up to 102400, but clients may cut that."`
	Tail   bool  `json:"tail" doc:"Read the last limit bytes."`
	Reveal bool  `json:"reveal,omitempty" doc:"Show secrets unmasked. Needs approval."`
}

type readResult struct {
	Content     string `json:"content"`
	Encoding    string `json:"encoding,omitempty"`
	InvalidUTF8 bool   `json:"invalidUTF8,omitempty"`
	Masked      int    `json:"masked,omitempty"`
	EOF         bool   `json:"eof"`
	Size        int64  `json:"size"`
	Offset      int64  `json:"offset"`
	NextOffset  int64  `json:"nextOffset"`
	SHA256      string `json:"sha256,omitempty"`
	pathResult
}

func planRead(r tool.Request, in readInput) (gate.Operation, error) {
	if in.Tail && in.Offset != 0 {
		return gate.Operation{}, fault.New(fault.InvalidArguments, "tail and offset both say where to start; give one of them")
	}
	offset := in.Offset
	limit := min(cmp.Or(in.Limit, defaultReadBytes), maxReadBytes)
	if in.Tail {
		offset = -limit
	}
	effect := func(account gate.Account) gate.Effect {
		return gate.ReadFile{Account: account, Path: in.Path, Offset: offset, Limit: limit, Reveal: in.Reveal}
	}
	return fileOperation(r, in.accountInput, effect, func(done gate.Done) readResult {
		least := utf8.UTFMax
		if in.Limit > defaultReadBytes {
			least = len(done.Page.Data) // the caller has chosen a long result
		}
		return fit(least, len(done.Page.Data), func(n int) readResult {
			result := present(shorten(done.Page, n, in.Tail), in.Tail)
			result.pathResult = resultAt(done)
			return result
		})
	})
}

// shorten keeps the first n bytes of a page, or the last.
func shorten(page gate.Page, n int, tail bool) gate.Page {
	cut := len(page.Data) - n
	if cut == 0 {
		return page
	}
	page.SHA256 = ""
	if tail {
		page.Data = page.Data[cut:]
		page.Offset += int64(cut)
	} else {
		page.Data = page.Data[:n]
		page.EOF = false
	}
	return page
}

// present gives a page as text, less any character that our own cuts split, or
// else as base64.
func present(page gate.Page, tail bool) readResult {
	end := page.Offset + int64(len(page.Data))
	result := readResult{EOF: page.EOF, Size: page.Size, SHA256: page.SHA256, Offset: page.Offset, NextOffset: end}
	if tail && page.Offset > 0 {
		result.Offset += int64(text.RuneRest(page.Data))
	}
	wholeRunes := page.Offset + int64(text.WholeRunes(page.Data))
	if !page.EOF && wholeRunes > result.Offset { // a page always moves on
		result.NextOffset = wholeRunes
	}
	var shown []byte
	shown, result.Masked = page.Show(result.Offset, result.NextOffset)
	if isText(shown) {
		result.Content = strings.ToValidUTF8(string(shown), "\uFFFD")
		result.InvalidUTF8 = !utf8.Valid(shown)
		return result
	}
	result.Offset = page.Offset
	result.NextOffset = end
	shown, result.Masked = page.Show(page.Offset, end)
	result.Content = base64.StdEncoding.EncodeToString(shown)
	result.Encoding = "base64"
	return result
}

// isText reports whether data has no NUL, and is UTF-8 but for a quarter at most.
// Text in Latin-1 passes, and compressed or random data does not.
func isText(data []byte) bool {
	valid := len(bytes.ToValidUTF8(data, nil))
	return bytes.IndexByte(data, 0) < 0 && 4*(len(data)-valid) <= len(data)
}
