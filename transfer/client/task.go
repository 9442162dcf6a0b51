package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/strictjson"
	"xops/internal/base/text"
	"xops/internal/base/web"
	"xops/transfer"
)

const (
	// maxJSON bounds a task file and a reply.
	maxJSON = 64 << 10
	// maxQuoted bounds the text of a task file or of a proxy that an error repeats.
	maxQuoted = 200

	byteOrderMark = "\uFEFF"
)

// A Task is a task file that was found to fit one server.
type Task struct {
	transfer.Status
	method        string
	statusURL     string
	authorization string
}

// A Server is the address that the user named.
type Server struct {
	asTyped string // requests go here, so that their Host is as the user spelt it
	origin  string
}

func (s Server) String() string { return s.asTyped }

// ParseServer checks the address that the user named.
func ParseServer(address string) (Server, error) {
	origin, ok := web.HTTPOrigin(address)
	if !ok {
		return Server{}, errors.New("--server must be a scheme, host and port alone, " +
			"such as https://mcp.example.com, without /mcp")
	}
	return Server{asTyped: strings.TrimSuffix(address, "/"), origin: origin}, nil
}

// ReadTask reads a task file, whose addresses must all be on server.
func ReadTask(r io.Reader, server Server) (*Task, error) {
	file, err := decodeTaskFile(r)
	if err != nil {
		return nil, err
	}
	if err := checkTaskFile(file); err != nil {
		return nil, err
	}
	path := web.TransferPrefix + file.Task.ID
	if err := server.checkAddress("url", file.URL, path+transfer.ContentSuffix); err != nil {
		return nil, err
	}
	if err := server.checkAddress("statusURL", file.StatusURL, path); err != nil {
		return nil, err
	}
	return &Task{
		Status:        file.Task,
		method:        file.Method,
		statusURL:     server.asTyped + path,
		authorization: file.Headers["Authorization"],
	}, nil
}

func decodeTaskFile(r io.Reader) (*transfer.Prepared, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxJSON+1))
	if err != nil {
		return nil, mangledTask("cannot read the task: %w", err)
	}
	if len(data) > maxJSON {
		return nil, mangledTask("the task is over 64 KiB")
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	if len(data) == 0 {
		return nil, mangledTask("the task is empty")
	}
	if data[0] != '{' {
		return nil, mangledTask("the task does not start with {, as with a Markdown fence, quotes or UTF-16")
	}
	file := &transfer.Prepared{Task: transfer.Status{Size: -1}} // so that a missing size is not taken for 0
	err = strictjson.Unmarshal(data, file)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, mangledTask("%s cannot be a JSON %s",
			text.Clip(mistyped.Field, maxQuoted), text.Clip(mistyped.Value, maxQuoted))
	}
	if err != nil {
		return nil, mangledTask("the task is not the JSON expected: %s", text.Clip(err.Error(), maxQuoted))
	}
	return file, nil
}

func checkTaskFile(file *transfer.Prepared) error {
	credential, isBearer := strings.CutPrefix(file.Headers["Authorization"], "Bearer ")
	switch {
	case !transfer.IsID(file.Task.ID):
		return mangledTask("task.transferID is not 32 hex digits")
	case file.Task.Size < 0 || file.Task.Size > transfer.MaxSize:
		return mangledTask("task.size is not from 0 to 2^50")
	case file.URL == "" && file.Task.State != transfer.Ready:
		return fault.New(fault.InvalidTask, "the task has no credential, because it was already %q when it was "+
			"saved; ask for its status over MCP, or prepare a task with a new requestID",
			text.Clip(string(file.Task.State), maxQuoted))
	case !isBearer || !transfer.IsCredential(credential):
		return mangledTask("headers.Authorization is not Bearer and 64 hex digits")
	}
	return nil
}

// checkAddress checks that a field of the task file is exactly that path on the server.
func (s Server) checkAddress(field, address, path string) error {
	rest, hasPath := strings.CutSuffix(address, path)
	origin, isOrigin := web.HTTPOrigin(rest)
	if !hasPath || !isOrigin || strings.HasSuffix(rest, "/") {
		return mangledTask("%s is not the address of this task", field)
	}
	if origin != s.origin {
		return fault.New(fault.WrongServer,
			"nothing was sent: the task is for %s, not for --server %s; pass the server's public URL",
			text.Clip(origin, maxQuoted), s)
	}
	return nil
}

func mangledTask(format string, args ...any) error {
	const advice = "; save the whole object that the prepare tool returned, unedited, as UTF-8"
	return fault.New(fault.InvalidTask, format+advice, args...)
}

// checkReadyFor checks that the task was saved ready for a transfer in that direction.
func (t *Task) checkReadyFor(direction transfer.Direction) error {
	if t.Direction != direction || t.method != direction.Method() {
		return fault.New(fault.InvalidTask, "this is not a task to %s; use the task file of one that is", direction)
	}
	if t.State != transfer.Ready {
		return fault.New(fault.InvalidTask, "the task was not saved as ready; prepare one with a new requestID")
	}
	return nil
}
