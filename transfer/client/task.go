// Package client runs a prepared task from the machine that has the local file.
// It trusts the task file with nothing: the credential goes only to the server
// that the user named, and success is what that server's status confirms.
package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/strictjson"
	"xops/internal/base/text"
	"xops/transfer"
)

// maxJSON bounds a task file and a reply.
const maxJSON = 64 << 10

// A Task is a task file that was found to fit one server.
type Task struct {
	transfer.Status
	method, statusURL, authorization string
}

// ParseServer checks the origin that the user named.
func ParseServer(s string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSuffix(s, "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || !plain(u, "") {
		return nil, fmt.Errorf("--server must be a scheme, host and port alone, such as https://mcp.example.com, without /mcp")
	}
	return u, nil
}

// plain reports whether u has exactly that path, and no user, query or fragment.
func plain(u *url.URL, path string) bool {
	return *u == url.URL{Scheme: u.Scheme, Host: u.Host, Path: path}
}

func origin(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}

// ReadTask reads a task file, whose addresses must all be on server.
func ReadTask(r io.Reader, server *url.URL) (*Task, error) {
	invalid := func(format string, args ...any) (*Task, error) {
		return nil, fault.New(fault.InvalidTask, format+"; save the whole object that the prepare tool returned, unedited, as UTF-8", args...)
	}
	data, err := io.ReadAll(io.LimitReader(r, maxJSON+1))
	if err != nil {
		return invalid("cannot read the task: %w", err)
	}
	if len(data) > maxJSON {
		return invalid("the task is over 64 KiB")
	}
	p := transfer.Prepared{Task: transfer.Status{Size: -1}}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	err = strictjson.Unmarshal(data, &p)
	switch wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err); {
	case len(data) == 0:
		return invalid("the task is empty")
	case data[0] != '{':
		return invalid("the task does not start with {, as with a Markdown fence, quotes or UTF-16")
	case mistyped:
		return invalid("%s cannot be a JSON %s", text.Clip(wrong.Field, 100), text.Clip(wrong.Value, 100))
	case err != nil:
		return invalid("the task is not the JSON expected: %s", text.Clip(err.Error(), 200))
	}
	credential, bearer := strings.CutPrefix(p.Headers["Authorization"], "Bearer ")
	switch {
	case !transfer.IsHex(p.Task.ID, 32):
		return invalid("task.transferID is not 32 hex digits")
	case p.Task.Size < 0 || p.Task.Size > transfer.MaxSize:
		return invalid("task.size is not from 0 to 2^50")
	case p.URL == "" && p.Task.State != transfer.Ready:
		return nil, fault.New(fault.InvalidTask, "the task has no credential, because it was already %q when it was saved; ask xops_transfer_status, or prepare a task with a new requestID", text.Clip(string(p.Task.State), 20))
	case !bearer || !transfer.IsHex(credential, 64):
		return invalid("headers.Authorization is not Bearer and 64 hex digits")
	}
	path := transfer.PathPrefix + p.Task.ID
	for _, field := range []struct{ name, value, path string }{{"url", p.URL, path + "/content"}, {"statusURL", p.StatusURL, path}} {
		u, err := url.Parse(field.value)
		if err != nil || !plain(u, field.path) {
			return invalid("%s is not the address of this task", field.name)
		}
		if origin(u) != origin(server) {
			return nil, fault.New(fault.WrongServer, "nothing was sent: the task is for %s, not for --server %s; pass the server's public URL", text.Clip(origin(u), 200), server)
		}
	}
	return &Task{p.Task, p.Method, server.String() + path, "Bearer " + credential}, nil
}

// fits checks that the task was saved ready for a transfer in that direction.
func (t *Task) fits(d transfer.Direction) error {
	switch {
	case t.Direction != d || t.method != d.Method():
		return fault.New(fault.InvalidTask, "this is not a task to %s; use the one from xops_prepare_%[1]s", d)
	case t.State != transfer.Ready:
		return fault.New(fault.InvalidTask, "the task was not saved as ready; prepare one with a new requestID")
	}
	return nil
}
