package tools

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/mcp"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
	"xops/sshx/files"
	"xops/transfer/change"
)

const (
	// maxChangeCommandBytes bounds all the commands of one change together.
	maxChangeCommandBytes = 256 << 10

	preferApply = "For a change that can be checked, or several, use xops_apply."
)

func applyTools() []tool.Tool {
	spec := func(name string, description ...string) tool.Spec {
		return tool.Spec{Name: name, Package: "change", Access: gate.Write, Hints: mcp.Hints{Destructive: true}, Description: description}
	}
	return []tool.Tool{
		tool.Define(spec("apply",
			"The best way to change nodes: file steps and commands in order, on one node or many, under ONE approval.",
			"Follow the changes with run steps that check them: edit, `nginx -t`, reload, `curl -f`.",
			"If a step fails, the files are restored, each undoCommand runs, and the step's output is returned.",
			"The first node goes alone.",
			maskInChange,
			"Returns a changeID for xops_undo."), planApply),
		tool.Define(spec("undo",
			"Take back your change by its changeID: restores its files, then runs each undoCommand.",
			"Refuses a file that has changed since."), planUndo),
	}
}

type applyInput struct {
	targetInput
	Steps          []stepInput `json:"steps" required:"true" max:"100" doc:"Up to 100."`
	Sudo           bool        `json:"sudo" doc:"All steps as root."`
	Reason         string      `json:"reason" doc:"Why, for the approver."`
	DryRun         bool        `json:"dryRun" doc:"Only return the diffs; no approval."`
	Batch          int         `json:"batch" min:"0" max:"1024" doc:"Nodes at a time; default 16."`
	OnFailure      string      `json:"onFailure" enum:"rollback,stop" doc:"stop leaves finished nodes changed."`
	ConfirmSeconds int         `json:"confirmSeconds" min:"0" max:"3600" doc:"For firewall, network or sshd changes: the node rolls itself back unless a new login works in this time."`
	WaitSeconds    *int        `json:"waitSeconds" min:"0" max:"3600" doc:"Return a jobID after this long. Default 45."`
}

type stepInput struct {
	Action         string    `json:"action" required:"true" enum:"edit,write,mkdir,remove,link,run,sync"`
	Path           string    `json:"path"`
	OldText        *fileText `json:"oldText" doc:"edit: exact, occurs once."`
	NewText        *fileText `json:"newText"`
	Content        *fileText `json:"content" doc:"write"`
	Mode           string    `json:"mode" doc:"write, mkdir: such as 0644."`
	Owner          string    `json:"owner" doc:"user[:group]"`
	Target         string    `json:"target" doc:"link: path points here."`
	Command        string    `json:"command" doc:"run: must exit 0."`
	UndoCommand    string    `json:"undoCommand" doc:"Run at a rollback, after the files are restored."`
	RetrySeconds   int       `json:"retrySeconds" min:"0" max:"3600" doc:"Repeat until it succeeds."`
	TimeoutSeconds int       `json:"timeoutSeconds" min:"0"`
	RunAs          string    `json:"runAs"`
	InPlace        bool      `json:"inPlace" hidden:"true"`
	syncSourceInput
}

// stepFields are the fields of each action. Those that it needs come before the slash.
func stepFields(action string) (needed, optional []string) {
	fields := map[string]string{
		"edit":   "path oldText newText / inPlace",
		"write":  "path content / mode owner inPlace",
		"mkdir":  "path / mode owner",
		"remove": "path /",
		"link":   "path target /",
		"run":    "command / undoCommand retrySeconds timeoutSeconds runAs",
		"sync":   "path / localPath fromNodeID fromPath unpack owner exclude delete",
	}[action]
	before, after, _ := strings.Cut(fields, "/")
	return strings.Fields(before), strings.Fields(after)
}

func (in stepInput) given() map[string]bool {
	return map[string]bool{
		"path":           in.Path != "",
		"oldText":        in.OldText != nil,
		"newText":        in.NewText != nil,
		"content":        in.Content != nil,
		"mode":           in.Mode != "",
		"owner":          in.Owner != "",
		"target":         in.Target != "",
		"command":        in.Command != "",
		"undoCommand":    in.UndoCommand != "",
		"retrySeconds":   in.RetrySeconds != 0,
		"timeoutSeconds": in.TimeoutSeconds != 0,
		"runAs":          in.RunAs != "",
		"inPlace":        in.InPlace,
		"localPath":      in.LocalPath != "",
		"fromNodeID":     in.FromNodeID != "",
		"fromPath":       in.FromPath != "",
		"unpack":         in.Unpack,
		"exclude":        len(in.Exclude) > 0,
		"delete":         in.Delete,
	}
}

// checkFields refuses a field of another action, which would be ignored. Some
// clients fill in every field, so one that is empty counts as left out.
func (in stepInput) checkFields() error {
	needed, optional := stepFields(in.Action)
	given := in.given()
	for _, name := range needed {
		if !given[name] {
			return fault.New(fault.InvalidArguments, "%s needs %s, and %s is missing", in.Action, strings.Join(needed, ", "), name)
		}
	}
	for name, text := range map[string]*fileText{"oldText": in.OldText, "newText": in.NewText, "content": in.Content} {
		given[name] = text != nil && *text != ""
	}
	own := slices.Concat(needed, optional)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name] && !slices.Contains(own, name) {
			return fault.New(fault.InvalidArguments, "%s takes no %s; its fields are %s", in.Action, name, strings.Join(own, ", "))
		}
	}
	return nil
}

func (in stepInput) permissions() (change.Permissions, error) {
	permissions := change.Permissions{Owner: in.Owner}
	if in.Mode != "" {
		mode, err := files.ParseMode(in.Mode)
		if err != nil {
			return change.Permissions{}, err
		}
		permissions.Mode = &mode
	}
	if in.Owner != "" {
		return permissions, files.CheckOwner(in.Owner)
	}
	return permissions, nil
}

func (in stepInput) step(r tool.Request) (change.Step, error) {
	if err := in.checkFields(); err != nil {
		return nil, err
	}
	permissions, err := in.permissions()
	if err != nil {
		return nil, err
	}
	switch in.Action {
	case "edit":
		return change.Edit{Path: in.Path, OldText: string(*in.OldText), NewText: string(*in.NewText), InPlace: in.InPlace}, nil
	case "write":
		return change.Write{Path: in.Path, Content: string(*in.Content), Permissions: permissions, InPlace: in.InPlace}, nil
	case "mkdir":
		return change.MakeDir{Path: in.Path, Permissions: permissions}, nil
	case "remove":
		return change.Remove{Path: in.Path}, nil
	case "link":
		return change.Link{Path: in.Path, Target: in.Target}, nil
	case "sync":
		spec, err := in.spec(r, in.Path, in.Owner)
		return gate.SyncStep{SyncSpec: spec}, err
	}
	return in.run(r.Limits())
}

func (in stepInput) run(limits gate.Limits) (change.Step, error) {
	switch {
	case max(len(in.Command), len(in.UndoCommand)) > maxCommandBytes:
		return nil, fault.New(fault.InvalidArguments, "a command takes up to %d bytes; write the script in an earlier step", maxCommandBytes)
	case float64(in.TimeoutSeconds) > limits.JobTimeout.Seconds():
		return nil, fault.New(fault.InvalidArguments, "timeoutSeconds is above mcp.job_timeout; give at most %.0f", limits.JobTimeout.Seconds())
	}
	return change.Run{
		Command:        in.Command,
		UndoCommand:    in.UndoCommand,
		RunAs:          in.RunAs,
		RetrySeconds:   in.RetrySeconds,
		TimeoutSeconds: in.TimeoutSeconds,
	}, nil
}

func checkReason(reason string) error {
	if len(reason) > maxReasonBytes {
		return fault.New(fault.InvalidArguments, "reason has %d bytes, and %d is the limit; say it in a sentence", len(reason), maxReasonBytes)
	}
	return nil
}

func planApply(r tool.Request, in applyInput) (gate.Operation, error) {
	if err := checkReason(in.Reason); err != nil {
		return gate.Operation{}, err
	}
	targets, err := in.targets(r)
	if err != nil {
		return gate.Operation{}, err
	}
	effect := gate.Change{
		Nodes:          targets.Nodes,
		Sudo:           in.Sudo,
		Reason:         in.Reason,
		DryRun:         in.DryRun,
		Batch:          in.Batch,
		StopOnly:       in.OnFailure == "stop",
		ConfirmSeconds: in.ConfirmSeconds,
	}
	commandBytes := 0
	for i, given := range in.Steps {
		step, err := given.step(r)
		if err != nil {
			return gate.Operation{}, change.Within(fmt.Sprintf("step %d", i+1), err)
		}
		effect.Steps = append(effect.Steps, step)
		commandBytes += len(given.Command) + len(given.UndoCommand)
	}
	if commandBytes > maxChangeCommandBytes {
		return gate.Operation{}, fault.New(fault.InvalidArguments,
			"the commands have %d bytes together, and %d is the limit; write the scripts in earlier steps", commandBytes, maxChangeCommandBytes)
	}
	if in.DryRun {
		return gate.Operation{Effect: effect, Act: previewChange}, nil
	}
	return gate.Operation{Effect: effect, Act: changeAsJob(in.WaitSeconds, afterPartOfChange)}, nil
}

type undoInput struct {
	ChangeID    string   `json:"changeID" required:"true"`
	NodeIDs     []string `json:"nodeIDs" max:"1024" doc:"Only on these."`
	Reason      string   `json:"reason" hidden:"true"`
	WaitSeconds *int     `json:"waitSeconds" min:"0" max:"3600" hidden:"true"`
}

func planUndo(r tool.Request, in undoInput) (gate.Operation, error) {
	effect := gate.Undo{ChangeID: in.ChangeID, Reason: in.Reason}
	for _, name := range in.NodeIDs {
		node, err := r.Node(name)
		if err != nil {
			return gate.Operation{}, err
		}
		effect.Nodes = append(effect.Nodes, node)
	}
	act := changeAsJob(in.WaitSeconds, fmt.Sprintf(afterPartOfUndo, in.ChangeID))
	return gate.Operation{Effect: effect, Act: act}, checkReason(in.Reason)
}

// changeAsJob carries out an admitted change, and reports on it once it has ended or after the wait.
// ifPartial is the advice for where it is left half done.
func changeAsJob(waitSeconds *int, ifPartial string) action {
	progress := change.NewProgress()
	return asJob(waitFor(waitSeconds), gate.Work{
		Act: func(ctx context.Context, permit *gate.Permit) (any, error) {
			results, err := permit.Change(ctx, progress)
			if err != nil {
				return nil, err
			}
			return reportChange(progress.ID(), results, ifPartial), nil
		},
		Progress: func() any { return changeProgress{ChangeID: progress.ID(), Nodes: progress.Counts()} },
	})
}
