package tools

import (
	"context"
	"slices"
	"sync/atomic"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/mcp"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
	"xops/sshx/job"
	"xops/transfer/tree"
)

func syncTools(http bool) []tool.Tool {
	source := "localPath, or fromNodeID and fromPath."
	if http {
		source = "fromNodeID and fromPath; upload an archive there first to deploy your own files."
	}
	return []tool.Tool{
		tool.Define(tool.Spec{
			Name: "sync", Package: "change", Access: gate.Write, Hints: mcp.Hints{Destructive: true},
			Description: tool.Sentences{
				"Copy a file, or a directory's content, to path on many nodes with one approval.",
				"Source: " + source,
				"Keeps modes, times and links. Sends only what differs, so repeat it after a cut.",
			},
		}, planSync),
	}
}

// syncSourceInput is what a sync takes as a tool and as a step, but for its path and owner.
type syncSourceInput struct {
	LocalPath  string   `json:"localPath" max:"4096"`
	FromNodeID string   `json:"fromNodeID"`
	FromPath   string   `json:"fromPath"`
	Unpack     bool     `json:"unpack" doc:"The source is a tar or tar.gz."`
	Exclude    []string `json:"exclude" doc:"Globs, as in .gitignore."`
	Delete     bool     `json:"delete" doc:"Delete what the source lacks."`
}

type syncInput struct {
	targetInput
	syncSourceInput
	Path        string `json:"path" required:"true"`
	Sudo        bool   `json:"sudo"`
	Owner       string `json:"owner" doc:"user[:group]"`
	DryRun      bool   `json:"dryRun"`
	Reason      string `json:"reason" max:"500"`
	WaitSeconds *int   `json:"waitSeconds" min:"0" max:"3600"`
}

func (in syncSourceInput) spec(r tool.Request, path, owner string) (spec gate.SyncSpec, err error) {
	spec = gate.SyncSpec{
		LocalPath: in.LocalPath, FromPath: in.FromPath, Unpack: in.Unpack,
		Path: path, Owner: owner, Exclude: in.Exclude, Delete: in.Delete,
	}
	switch {
	case in.LocalPath != "" && r.Copier == nil:
		return spec, fault.New(fault.InvalidArguments, "localPath exists only on stdio; upload a tar archive to one node, "+
			"and give fromNodeID, fromPath and unpack: true")
	case in.LocalPath != "" && in.FromNodeID == "" && in.FromPath == "":
		return spec, nil
	case in.LocalPath != "" || in.FromNodeID == "" || in.FromPath == "":
		return spec, fault.New(fault.InvalidArguments, "give one source: localPath, or both fromNodeID and fromPath")
	}
	spec.From, err = r.Node(in.FromNodeID)
	return spec, err
}

func planSync(r tool.Request, in syncInput) (gate.Operation, error) {
	targets, err := in.targets(r)
	if err != nil {
		return gate.Operation{}, err
	}
	spec, err := in.spec(r, in.Path, in.Owner)
	if err != nil {
		return gate.Operation{}, err
	}
	var finished atomic.Int64
	act := func(ctx context.Context, permit *gate.Permit) (any, error) {
		synced, err := permit.Sync(ctx, func() { finished.Add(1) })
		switch {
		case err != nil:
			return nil, err
		case !targets.Fleet && synced.Nodes[0].Err != nil:
			return nil, synced.Nodes[0].Err
		}
		return reportSync(synced, in.DryRun), nil
	}
	progress := func() any { return syncProgress{NodesFinished: finished.Load()} }
	return gate.Operation{
		Effect: gate.Sync{
			SyncSpec: spec, Nodes: targets.Nodes, Fleet: targets.Fleet, Sudo: in.Sudo, DryRun: in.DryRun, Reason: in.Reason,
		},
		Act: func(ctx context.Context, permit *gate.Permit) (any, error) {
			if permit.OnlyReads() {
				return act(ctx, permit)
			}
			return asJob(waitFor(in.WaitSeconds), gate.Work{Act: act, Progress: progress})(ctx, permit)
		},
	}, nil
}

type syncProgress struct {
	NodesFinished int64 `json:"nodesFinished"`
}

type syncResult struct {
	Status    string      `json:"status"`
	DryRun    bool        `json:"dryRun,omitempty"`
	Results   []syncGroup `json:"results"`
	BytesSent int64       `json:"bytesSent"`
	Secrets   []string    `json:"secretFiles,omitempty"`
	LeftOut   []string    `json:"leftOut,omitempty"`
	Warning   string      `json:"warning,omitempty"`
	Truncated bool        `json:"truncated,omitempty"`
}

// A syncGroup is the nodes with equal results.
type syncGroup struct {
	NodeIDs   []string `json:"nodeIDs"`
	MoreNodes int      `json:"moreNodes,omitempty"`
	Status    string   `json:"status"`
	State     string   `json:"state"`
	Path      string   `json:"path,omitempty"`
	*tree.Counts
	Error   string `json:"error,omitempty"`
	Warning string `json:"warning,omitempty"`

	Risk      string   `json:"risk,omitempty"`
	Changes   []string `json:"changes,omitempty"`
	Deletions []string `json:"deletions,omitempty"`
	Sensitive []string `json:"sensitive,omitempty"`
}

func groupOf(n gate.SyncedNode, dryRun bool) syncGroup {
	if n.Err != nil {
		return syncGroup{Status: "failed", State: failedSyncState(n.Err), Error: n.Err.Error()}
	}
	g := syncGroup{
		Status: "success", State: "applied", Path: n.Path, Counts: &n.Counts, Warning: n.Warning,
		Risk: n.Risk, Changes: n.Changes, Deletions: n.Deleted, Sensitive: n.Sensitive,
	}
	if dryRun {
		g.State = "planned"
	}
	return g
}

func failedSyncState(err error) string {
	switch fault.EffectOf(err) {
	case fault.NoEffect:
		return "skipped"
	case fault.PartEffect:
		return "partial"
	}
	return "unknown"
}

// groupSynced puts failures first, so that they are the last to be cut.
func groupSynced(nodes []gate.SyncedNode, dryRun bool) []*syncGroup {
	var failed, others []*syncGroup
	byKey := map[string]*syncGroup{}
	for _, n := range nodes {
		g := groupOf(n, dryRun)
		shared := g
		shared.Error = withoutNode(g.Error, job.Node{ID: n.ID, Address: n.Address})
		key := digest.Of(shared)
		switch {
		case byKey[key] != nil:
			byKey[key].Error = shared.Error
		case n.Err != nil:
			byKey[key] = &g
			failed = append(failed, &g)
		default:
			byKey[key] = &g
			others = append(others, &g)
		}
		byKey[key].NodeIDs = append(byKey[key].NodeIDs, n.ID)
	}
	return slices.Concat(failed, others)
}

func reportSync(synced gate.Synced, dryRun bool) syncResult {
	whole := syncResult{Status: "success", DryRun: dryRun}
	for _, n := range synced.Nodes {
		if n.Err != nil {
			whole.Status = "failed"
		} else {
			whole.BytesSent += n.Sent
		}
	}
	if synced.LeftOut != nil {
		whole.Warning = "the paths in leftOut are NOT copied; exclude them if that is as meant"
	}
	groups := groupSynced(synced.Nodes, dryRun)
	const bytesPerItem = 200 // of an error, for each item that a list may have
	return fit(1, maxResultBytes, func(items int) syncResult {
		result := whole
		first := func(list []string) []string {
			result.Truncated = result.Truncated || len(list) > items
			return list[:min(len(list), items)]
		}
		result.Secrets = first(synced.Secrets)
		result.LeftOut = first(synced.LeftOut)
		result.Truncated = result.Truncated || len(groups) > items
		for _, g := range groups[:min(len(groups), items)] {
			shown := *g
			shown.NodeIDs = first(g.NodeIDs)
			shown.MoreNodes = len(g.NodeIDs) - len(shown.NodeIDs)
			shown.Error = text.Clip(g.Error, items*bytesPerItem)
			shown.Changes = first(g.Changes)
			shown.Deletions = first(g.Deletions)
			shown.Sensitive = first(g.Sensitive)
			result.Results = append(result.Results, shown)
		}
		return result
	})
}
