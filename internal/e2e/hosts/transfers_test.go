//go:build linux

package hosts

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/e2e"
)

// Above 4 MiB a transfer may take a connection of its own, and several channels.
var (
	smallData = noise(70_001)
	largeData = noise(9<<20 + 1)
)

func noise(size int) string {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

var uploads = []behaviour{
	uploaded("empty, on stdio", nil, uploadOnStdio, ""),
	uploaded("small, on stdio", nil, uploadOnStdio, smallData),
	uploaded("large, on stdio", nil, uploadOnStdio, largeData),
	uploaded("small, over HTTP", nil, uploadOverHTTP, smallData),
	uploaded("large, over HTTP", nil, uploadOverHTTP, largeData),
}

var uploadsOverFiles = []behaviour{
	uploaded("small, on stdio", tree{oddName: file(oldText)}, uploadOnStdio, smallData),
	uploaded("large, over HTTP", tree{oddName: file(oldText)}, uploadOverHTTP, largeData),
}

var downloads = []behaviour{
	downloaded("empty, over HTTP", downloadOverHTTP, ""),
	downloaded("small, on stdio", downloadOnStdio, smallData),
	downloaded("large, on stdio", downloadOnStdio, largeData),
	downloaded("small, over HTTP", downloadOverHTTP, smallData),
	downloaded("large, over HTTP", downloadOverHTTP, largeData),
}

func uploaded(name string, given tree, upload func(path, data string, overwrite bool) action, data string) behaviour {
	return changes(name, given, upload(oddName, data, given != nil), tree{oddName: file(data).chmod(0o600)})
}

func downloaded(name string, download func(path, local string) action, data string) behaviour {
	return behaviour{name, func(n *node) {
		given := tree{oddName: file(data)}
		n.plant(given)
		local := n.localFile()
		n.do(download(oddName, local))
		got, err := os.ReadFile(local)
		check(n.t, err)
		wantEqual(n.t, "digest", digest.Sum(got), digest.Sum([]byte(data)))
		n.holds(given)
	}}
}

// localFile returns a free name on the client's side.
func (n *node) localFile() string {
	path := filepath.Join(n.gateway.WorkDir(), digest.Random(8))
	n.t.Cleanup(func() { os.Remove(path) })
	return path
}

func (n *node) localFileWith(data string) string {
	path := n.localFile()
	check(n.t, os.WriteFile(path, []byte(data), 0o644))
	return path
}

func uploadOnStdio(path, data string, overwrite bool) action {
	return func(n *node) (reply, error) {
		return tool("upload", args{"localPath": n.localFileWith(data), "remotePath": path, "overwrite": overwrite})(n)
	}
}

func downloadOnStdio(path, local string) action {
	return tool("download", args{"localPath": local, "remotePath": path})
}

func uploadArgs(path, data string, overwrite bool) args {
	return args{"remotePath": path, "size": len(data), "sha256": digest.Sum([]byte(data)), "overwrite": overwrite}
}

func uploadOverHTTP(path, data string, overwrite bool) action {
	return func(n *node) (reply, error) {
		return n.overHTTP("prepare_upload", uploadArgs(path, data, overwrite), n.localFileWith(data))
	}
}

func downloadOverHTTP(path, local string) action {
	return func(n *node) (reply, error) {
		return n.overHTTP("prepare_download", args{"remotePath": path}, local)
	}
}

// A task is what preparing a transfer returns.
type task struct {
	Task struct{ TransferID string }
	Run  struct{ Curl string }
}

func (n *node) prepare(toolName string, given args) (task, error) {
	all := args{"requestID": digest.Random(8)}
	maps.Copy(all, n.complete(given))
	var prepared task
	err := n.http.Call(n.t.Context(), "xops_"+toolName, all, &prepared)
	return prepared, err
}

func prepareOnly(toolName string, given args) action {
	return func(n *node) (reply, error) {
		_, err := n.prepare(toolName, given)
		return reply{}, err
	}
}

// overHTTP prepares a transfer and runs its curl command. If that fails, the
// error is the task's.
func (n *node) overHTTP(toolName string, given args, local string) (reply, error) {
	prepared, err := n.prepare(toolName, given)
	if err != nil {
		return reply{}, err
	}
	command := strings.ReplaceAll(prepared.Run.Curl, "LOCAL_FILE", local)
	said, curlErr := exec.Command("sh", "-c", command).CombinedOutput()

	var after struct{ Error, Message, Warning string }
	err = n.http.Call(n.t.Context(), "xops_transfer_status", args{"transferID": prepared.Task.TransferID}, &after)
	check(n.t, err)
	if curlErr != nil {
		return reply{}, e2e.ToolError(fmt.Sprintf("%s: %s (curl: %s)", after.Error, after.Message, said))
	}
	return reply{Warning: after.Warning}, nil
}
