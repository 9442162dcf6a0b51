//go:build linux

package campaign

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/web"
	"xops/internal/e2e"
	"xops/transfer"
)

// digestOf gives "" for a file that does not exist.
func digestOf(path string) string {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return digest.Sum(data)
}

func (o *op) look() { o.seen = append(o.seen, digestOf(o.path)) }

// plant gives an op a file of its own, with the content unless that is nil.
func (c *client) plant(o *op, dir string, content []byte) {
	o.path = filepath.Join(dir, o.tag(), "file")
	err := os.Mkdir(filepath.Dir(o.path), 0o700)
	if content != nil {
		o.old = digest.Sum(content)
		err = errors.Join(err, os.WriteFile(o.path, content, 0o644), os.Chtimes(o.path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	if err != nil {
		c.t.Error(err)
	}
}

// size is mostly small, at times many packets, and seldom the largest.
func (c *client) size(largest int) int {
	switch n := c.IntN(200); {
	case n == 0:
		return largest
	case n < 20:
		return 1 + c.IntN(min(largest, 200<<10))
	}
	return 1 + c.IntN(4<<10)
}

// perhaps is an old version of a file, or nil.
func (c *client) perhaps(o *op) []byte {
	if c.IntN(3) == 0 {
		return nil
	}
	return o.content("old", c.size(64<<10))
}

func (c *client) read(o *op) {
	content := o.content("old", c.size(32<<10))
	c.plant(o, c.remote, content)
	o.new = o.old
	if r := ask[struct{ Content, SHA256 string }](c, o, unneeded, "read_file", e2e.Args{"nodeID": o.nodes[0], "path": o.path}); r != nil {
		if o.tell(succeeded, o.nodes...); r.Content != string(content) || r.SHA256 != o.old {
			o.lie("%d bytes of %d were read, with the digest %s", len(r.Content), len(content), r.SHA256)
		}
	}
}

func (c *client) changeFile(o *op, old, new []byte, tool string, args e2e.Args) {
	c.plant(o, c.remote, old)
	o.change, o.new, args["nodeID"], args["path"] = true, digest.Sum(new), o.nodes[0], o.path
	if ask[struct{}](c, o, c.consent(), tool, args) != nil {
		o.tell(succeeded, o.nodes...)
	}
}

func (c *client) write(o *op) {
	content := o.content("new", c.size(1<<20))
	c.changeFile(o, c.perhaps(o), append(content, '!'), "write_file", e2e.Args{"content": string(content) + "!"})
}

// append adds one packet's worth, since more could rightly be cut short.
func (c *client) append(o *op) {
	old, more := o.content("old", c.size(64<<10)), o.content("new", 100)
	c.changeFile(o, old, slices.Concat(old, more), "write_file", e2e.Args{"content": string(more), "append": true})
}

// edit keeps its own match, so that it could be done twice.
func (c *client) edit(o *op) {
	head, tail := o.content("head", c.size(512<<10)), o.content("tail", 100)
	c.changeFile(o, slices.Concat(head, []byte("HERE"), tail), slices.Concat(head, []byte("HERE+"), tail),
		"edit_file", e2e.Args{"oldText": "HERE", "newText": "HERE+"})
}

const striped = 9 << 20 // a transfer of this size takes several channels

func (c *client) upload(o *op) {
	old, content := c.perhaps(o), append(o.content("new", c.size(striped)), '!')
	c.plant(o, c.remote, old)
	o.change, o.new = true, digest.Sum(content)
	args := e2e.Args{"nodeID": o.nodes[0], "remotePath": o.path, "overwrite": old != nil}
	if c.service.stdio {
		local := filepath.Join(c.gateway.WorkDir(), o.tag())
		if err := os.WriteFile(local, content, 0o600); err != nil {
			c.t.Error(err)
		}
		defer os.Remove(local)
		if args["localPath"] = local; ask[struct{}](c, o, c.consent(), "upload", args) != nil {
			o.tell(succeeded, o.nodes...)
		}
		return
	}
	args["requestID"], args["size"], args["sha256"] = o.tag(), len(content), o.new
	p := ask[transfer.Prepared](c, o, c.consent(), "prepare_upload", args)
	if p == nil {
		return
	}
	if o.task = p.Task.ID; c.chance(5) {
		content[c.IntN(len(content))] ^= 0x80 // this must never arrive
	}
	again := c.chance(10)
	if _, err := c.data(p, content); err == nil {
		o.tell(succeeded, o.nodes...)
	} else {
		again = true // as a careless client would
	}
	if again {
		c.data(p, content)
	}
	c.settle(o, p)
}

// settle asks how an upload ended, through any restarts.
func (c *client) settle(o *op, p *transfer.Prepared) {
	c.leaves = 0
	var st transfer.Status
	var err error
	if !eventually(func() bool {
		tool := "transfer_status"
		if st.State == transfer.Ready {
			tool = "transfer_cancel"
		}
		st = transfer.Status{}
		if err = c.call(nil, tool, e2e.Args{"transferID": p.Task.ID}, &st); code(err) == "transfer_not_found" {
			return time.Now().After(p.Task.StatusExpiresAt) // on a very slow machine
		}
		return err == nil && st.State != transfer.Ready && !st.State.Running()
	}) {
		c.t.Errorf("the upload of %s never ended: %+v", o.tag(), st)
	}
	if err != nil {
		o.tell(unknown, o.nodes...)
		return
	}
	c.tally.add("uploads " + string(st.State))
	o.with(func() {
		was := o.told[o.nodes[0]]
		o.told[o.nodes[0]] = map[transfer.State]claim{transfer.Completed: succeeded, transfer.Unknown: unknown}[st.State]
		if was == succeeded && st.State != transfer.Completed {
			o.lies = append(o.lies, "it was completed, and later "+string(st.State))
		}
	})
}

// searchedBytes is the size up to which rating a download takes a search of the file for secrets.
const searchedBytes = 256 << 10

func (c *client) download(o *op) {
	content := o.content("old", c.size(striped))
	c.plant(o, c.remote, content)
	o.new = o.old
	args := e2e.Args{"nodeID": o.nodes[0], "remotePath": o.path}
	if c.service.stdio {
		// Here the file that changes is the local one.
		o.old = ""
		c.plant(o, c.gateway.WorkDir(), c.perhaps(o))
		o.change, args["localPath"], args["overwrite"] = true, o.path, o.old != ""
		if ask[struct{}](c, o, c.consent(), "download", args) != nil {
			o.tell(succeeded, o.nodes...)
		}
		return
	}
	args["requestID"] = o.tag()
	o.beingSearched.Store(len(content) <= searchedBytes)
	if p := ask[transfer.Prepared](c, o, unneeded, "prepare_download", args); p != nil {
		o.beingSearched.Store(false)
		if got, err := c.data(p, nil); err == nil {
			if o.tell(succeeded, o.nodes...); !bytes.Equal(got, content) {
				o.lie("%d bytes came for %d, or others", len(got), len(content))
			}
		}
	}
}

// data makes a task's data request, and returns the body of a 200.
func (c *client) data(p *transfer.Prepared, content []byte) (body []byte, err error) {
	if p.Method == "" {
		return nil, errors.New("the task is not ready")
	}
	err = c.exchange(func(ctx context.Context, l *life) error {
		req, _ := http.NewRequestWithContext(ctx, p.Method, l.URL+web.TransferPrefix+p.Task.ID+"/content", bytes.NewReader(content))
		for key, value := range p.Headers {
			req.Header.Set(key, value)
		}
		resp, err := l.web.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if body, err = io.ReadAll(resp.Body); err != nil || resp.StatusCode == http.StatusOK {
			return err
		}
		var reply transfer.Reply
		json.Unmarshal(body, &reply)
		return e2e.ToolError(fmt.Sprintf("%s: %s", reply.Error, reply.Message))
	})
	return body, err
}
