package transfer

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	"xops/internal/base/web"
)

var (
	//go:embed curl_request.sh
	curlRequestScript string
	//go:embed curl_upload.sh
	curlUploadScript string
	//go:embed curl_download.sh
	curlDownloadScript string
)

const (
	// ContentSuffix follows a task's address in that of its data request.
	ContentSuffix = "/content"
	// ContentType is that of a file's bytes, in both directions.
	ContentType = "application/octet-stream"

	howToRun = "Nothing has moved yet. Before startBefore, run one of the commands in run, once, " +
		"in your own shell, with LOCAL_FILE filled in. " +
		"For xops, first save this whole object as task.json (mode 0600; delete it afterwards). " +
		"If your shell refuses the command or has no network, ask the user to run it. "
	afterUpload   = "Only state completed is success; otherwise check the task's status, and never resend."
	afterDownload = "Exit status 0 means the file is saved; otherwise check the task's status."
)

// taskFileWithoutCredential describes a task that can no longer be started.
func (ts *Tasks) taskFileWithoutCredential(status Status) Prepared {
	url := ts.options.PublicURL + web.TransferPrefix + status.ID
	return Prepared{
		Task:      status,
		StatusURL: url,
		CancelURL: url,
		Next:      fmt.Sprintf("This requestID's task is already %s. %s", status.State, status.Next()),
	}
}

// taskFile describes a ready task, and how to run it.
func (ts *Tasks) taskFile(status Status, credential string) Prepared {
	p := ts.taskFileWithoutCredential(status)
	p.URL = p.StatusURL + ContentSuffix
	p.Method = status.Direction.Method()
	p.Headers = map[string]string{"Authorization": "Bearer " + credential}
	p.Next = howToRun + afterDownload
	script := curlDownloadScript
	if status.Direction == Upload {
		p.Headers["Content-Type"] = ContentType
		p.Next = howToRun + afterUpload
		script = curlUploadScript
	}
	// None of these values can hold a quote.
	values := strings.NewReplacer(
		"CREDENTIAL", credential,
		"TASK_URL", p.StatusURL,
		"FILE_SIZE", strconv.FormatInt(status.Size, 10),
	)
	p.Run = &Commands{
		Curl: values.Replace(asSubshell(curlRequestScript + script)),
		XOps: fmt.Sprintf("xops transfer %s --server '%s' --task task.json --file 'LOCAL_FILE'",
			status.Direction, ts.options.PublicURL),
	}
	return p
}

// asSubshell makes one line of a script, which leaves the client's shell as it was.
func asSubshell(script string) string {
	var commands []string
	for line := range strings.SplitSeq(script, "\n") {
		if line != "" && !strings.HasPrefix(line, "#") {
			commands = append(commands, line)
		}
	}
	return "(" + strings.Join(commands, "; ") + ")"
}
