//go:build unix

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

// whole makes a call whose result no client would cut.
func (r *rig) whole(tool string, args Args, out any) {
	r.t.Helper()
	var raw json.RawMessage
	if r.call(tool, args, &raw); len(raw) > 40_000 {
		r.t.Fatalf("%s %v: the result has %d bytes", tool, args, len(raw))
	}
	check(r.t, json.Unmarshal(raw, out))
}

func TestDefaultReadsFitInAClient(t *testing.T) {
	f := openFolder(t, sshtest.OpenSSH(t))
	for name, unit := range map[string]string{"json": `{"a":"b"}` + "\n", "colours": "\x1b[0m€", "binary": "\x00\xff\x01"} {
		content := strings.Repeat(unit, 70_000/len(unit))
		check(t, os.WriteFile(f.path(name), []byte(content), 0o600))
		read := func(args Args) (r fileResult) {
			f.whole("read_file", f.args(args), &r)
			if r.Encoding == "base64" {
				data, err := base64.StdEncoding.DecodeString(r.Content)
				check(t, err)
				r.Content = string(data)
			}
			if r.Content == "" || r.Content != content[r.Offset:r.NextOffset] || r.EOF != (r.NextOffset == len(content)) || r.SHA256 != "" {
				t.Fatalf("%v: bytes %d to %d are wrong, or eof %t, or sha256 %q", args, r.Offset, r.NextOffset, r.EOF, r.SHA256)
			}
			return r
		}
		for r := (fileResult{}); !r.EOF; {
			from := r.NextOffset
			if r = read(Args{"path": name, "offset": from}); r.Offset != from {
				t.Fatalf("%s: asked for offset %d, got %d", name, from, r.Offset)
			}
		}
		if !read(Args{"path": name, "tail": true}).EOF {
			t.Errorf("%s: the tail lacks the end", name)
		}
		if r := f.do("read_file", Args{"path": name, "limit": 100_000}); r.SHA256 == "" {
			t.Errorf("%s: a high limit gave only %d bytes", name, r.NextOffset)
		}
	}
}

func TestListsFitInAClient(t *testing.T) {
	const count = 1200
	h := sshtest.OpenSSH(t)
	f, nodes := openFolder(t, h), "nodes:\n"
	name := func(i int) string { return fmt.Sprintf("n%04d", i) }
	for i := range count {
		nodes += h.YAML(name(i))
		check(t, os.WriteFile(f.path(name(i)+strings.Repeat("x", 200)), nil, 0o600))
	}
	fleet := start(t, "stdio", nodes)
	for tool, on := range map[string]*rig{"fs_ls": f.rig, "list_nodes": fleet} {
		for seen := 0; seen < count; {
			var page struct {
				Files, Nodes      []struct{ Name, ID string }
				Total, NextOffset int
			}
			args := Args{"offset": seen}
			if tool == "fs_ls" {
				args = f.args(Args{"offset": seen, "path": f.dir})
			}
			on.whole(tool, args, &page)
			from := seen
			for _, e := range append(page.Files, page.Nodes...) {
				if !strings.HasPrefix(e.Name+e.ID, name(seen)) {
					t.Fatalf("%s: entry %d is %+v", tool, seen, e)
				}
				seen++
			}
			if seen == from || page.Total != count || page.NextOffset != seen%count {
				t.Fatalf("%s: after %d entries, total is %d and nextOffset %d", tool, seen, page.Total, page.NextOffset)
			}
		}
	}
}

func TestTheJobListFitsAndKeepsRunningJobs(t *testing.T) {
	const ended = 80
	r := start(t, "stdio", "nodes:\n"+sshtest.OpenSSH(t).YAML("web"))
	var running, job struct{ JobID string }
	r.call("ssh_run", Args{"nodeID": "web", "command": "sleep 120", "waitSeconds": 0}, &running)
	defer r.call("job_cancel", Args{"jobID": running.JobID}, nil)
	for range ended { // a cut output keeps the job, and escapes swell its line
		r.call("ssh_run", Args{"nodeID": "web", "command": "seq 9000 #" + strings.Repeat("\x01", 80)}, &job)
	}
	var list struct {
		Jobs        []struct{ JobID string }
		OmittedJobs int
	}
	r.whole("job_status", nil, &list)
	if list.Jobs[0] != running || list.Jobs[1] != job || list.OmittedJobs == 0 || len(list.Jobs)+list.OmittedJobs != ended+1 {
		t.Errorf("%d jobs are listed and %d omitted, starting with %v", len(list.Jobs), list.OmittedJobs, list.Jobs[:2])
	}
}
