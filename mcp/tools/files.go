package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"unicode/utf8"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/mcp"
	"xops/policy"
	"xops/sshx/files"
)

const (
	defaultReadBytes = 32 << 10
	maxReadBytes     = 100 << 10
)

func fileTools() []tool {
	reads := func(name, description string) spec {
		return spec{name: name, pkg: "files", access: Read, hints: mcp.Hints{ReadOnly: true}, description: description}
	}
	writes := func(name string, hints mcp.Hints, description string) spec {
		return spec{name: name, pkg: "files", access: Write, hints: hints, description: description}
	}
	harmless, destructive := mcp.Hints{Idempotent: true}, mcp.Hints{Destructive: true}
	return []tool{
		define(reads("read_file", "Read part of a file on a node. Until eof is true, go on with offset=nextOffset. "+
			"Binary data comes as base64; a whole file comes with its sha256."), readFile),
		define(reads("fs_ls", "List a directory on a node, sorted by name. While nextOffset is given, go on with it as offset."), listDir),
		define(writes("write_file", destructive, "Create or replace a text file on a node in one step, keeping its mode and owner. "+
			"To change part of a file use xops_edit_file."), writeFile),
		define(writes("edit_file", destructive, "Replace the one occurrence of oldText in a file on a node. All other bytes stay as they are."), editFile),
		define(writes("fs_mkdir", harmless, "Make a directory and any missing parents on a node."), makeDir),
		define(writes("fs_touch", harmless, "Create an empty file on a node, or update the times of an existing one."), touch),
		define(writes("fs_mv", destructive, "Rename a file or directory within one file system of a node."), move),
		define(writes("fs_cp", destructive, "Copy a file or directory tree on a node. If destPath is a directory, the copy goes inside it."), copyPath),
		define(writes("fs_rm", destructive, "Remove a file, a link, or a directory and all in it, on a node. Links are never followed."), remove),
	}
}

type pathInput struct {
	fileNode
	Path string `json:"path" required:"true" doc:"Absolute, or from the account's home."`
}

type readInput struct {
	pathInput
	Offset int64 `json:"offset" min:"0" max:"9007199254740991" doc:"In bytes."`
	Limit  int64 `json:"limit" min:"0" doc:"Bytes: 32768 by default; up to 102400, but clients may cut that."`
	Tail   bool  `json:"tail" doc:"Read the last limit bytes."`
}

type readResult struct {
	Content    string `json:"content"`
	Encoding   string `json:"encoding,omitempty"`
	EOF        bool   `json:"eof"`
	Size       int64  `json:"size"`
	Offset     int64  `json:"offset"`
	NextOffset int64  `json:"nextOffset"`
	SHA256     string `json:"sha256,omitempty"`
	done
}

func readFile(ctx context.Context, r *request, in readInput) (*operation, error) {
	offset, limit := in.Offset, min(cmp.Or(in.Limit, defaultReadBytes), maxReadBytes)
	if in.Tail && offset != 0 {
		return nil, fault.New(fault.InvalidArguments, "tail and offset both say where to start; give one of them")
	} else if in.Tail {
		offset = -limit
	}
	plan, err := r.planFiles(ctx, in.fileNode, fileJob{
		places: []place{{name: in.Path, access: policy.Read, follow: true}},
		check:  func(at []files.Location) error { return at[0].Regular() },
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (any, error) {
			chunk, err := remote.Read(ctx, at[0], offset, limit)
			if err != nil {
				return nil, err
			}
			least := utf8.UTFMax
			if in.Limit > defaultReadBytes {
				least = len(chunk.Data) // the caller has chosen a long result
			}
			result := fit(len(chunk.Data), least, func(n int) readResult {
				result := present(shorten(chunk, n, in.Tail), in.Tail)
				result.done = doneAt(at[0])
				return result
			})
			r.details = fmt.Sprintf("read %d bytes at %d", result.NextOffset-result.Offset, result.Offset)
			return result, nil
		},
	})
	return plan.operation, err
}

// shorten keeps the first n bytes of a chunk, or the last.
func shorten(c files.Chunk, n int, tail bool) files.Chunk {
	if cut := len(c.Data) - n; tail {
		c.Data, c.Offset = c.Data[cut:], c.Offset+int64(cut)
	} else if cut > 0 {
		c.Data, c.EOF = c.Data[:n], false
	}
	return c
}

// present gives a chunk as text, less any character that our own cuts split, or
// else as base64.
func present(c files.Chunk, tail bool) readResult {
	from, to := 0, len(c.Data)
	for tail && c.Offset > 0 && from < min(to, utf8.UTFMax-1) && !utf8.RuneStart(c.Data[from]) {
		from++
	}
	for i := to - 1; !c.EOF && i > from && i > to-utf8.UTFMax; i-- {
		if !utf8.FullRune(c.Data[i:]) {
			to = i
			break
		}
	}
	result := readResult{Content: string(c.Data[from:to]), EOF: c.EOF, Size: c.Size}
	if !utf8.ValidString(result.Content) || bytes.IndexByte(c.Data, 0) >= 0 {
		from, to = 0, len(c.Data)
		result.Content, result.Encoding = base64.StdEncoding.EncodeToString(c.Data), "base64"
	}
	result.Offset, result.NextOffset = c.Offset+int64(from), c.Offset+int64(to)
	if c.Offset == 0 && c.EOF {
		result.SHA256 = digest.Sum(c.Data)
	}
	return result
}

type inPlaceInput struct {
	InPlace bool `json:"inPlace" doc:"Not atomic; only when an error offers it."`
}

func (in inPlaceInput) note(action string) policy.Fact {
	if in.InPlace {
		action += ", in place (a failure can leave it half-written)"
	}
	return policy.Fact{Label: "Action", Value: action}
}

type writeInput struct {
	pathInput
	Content string `json:"content" required:"true"`
	Append  bool   `json:"append"`
	inPlaceInput
}

type writeResult struct {
	BytesWritten int    `json:"bytesWritten"`
	SHA256       string `json:"sha256,omitempty"` // of the whole file
	done
}

func writeFile(ctx context.Context, r *request, in writeInput) (*operation, error) {
	data := []byte(in.Content)
	result := writeResult{BytesWritten: len(data), SHA256: digest.Sum(data)}
	action := in.note(fmt.Sprintf("create or replace the file with %d bytes", len(data)))
	if in.Append {
		action.Value, result.SHA256 = fmt.Sprintf("append %d bytes", len(data)), ""
	}
	plan, err := r.planFiles(ctx, in.fileNode, fileJob{
		places: []place{{name: in.Path, access: policy.Write, follow: true}},
		facts:  []policy.Fact{action, {Label: "Content", Value: in.Content, Content: true}},
		check:  func(at []files.Location) error { return fileTarget(at[0]) },
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (any, error) {
			result.done = doneAt(at[0])
			return result, remote.Write(ctx, at[0], data, files.WriteOptions{Append: in.Append, InPlace: in.InPlace, Mode: r.newMode(at[0])})
		},
	})
	return plan.operation, err
}

// newMode is the mode of a new file, before the server's umask.
func (r *request) newMode(l files.Location) fs.FileMode {
	if r.Rules.Secret(l.Path) {
		return 0o600
	}
	return 0o666
}
