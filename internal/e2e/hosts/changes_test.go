//go:build linux

package hosts

import (
	"maps"
	"strings"

	"xops/internal/base/shellquote"
	"xops/internal/e2e"
)

// A changeReply is the result of xops_apply or xops_undo on one node.
type changeReply struct {
	ChangeID string
	Status   string
	Results  []struct{ State, Error, Output, Warning string }
}

func (r changeReply) state() string {
	if len(r.Results) != 1 {
		return "no one state"
	}
	return r.Results[0].State
}

// apply calls xops_apply. Paths are taken from the node's folder, where commands start too.
func (n *node) apply(more args, steps ...args) (r changeReply, err error) {
	var placed []args
	for _, step := range steps {
		step = maps.Clone(step)
		if name, has := step["path"].(string); has {
			step["path"] = n.path(name)
		}
		for _, key := range []string{"command", "undoCommand"} {
			if command, has := step[key].(string); has {
				step[key] = "cd " + shellquote.Quote(n.path(".")) + " && " + command
			}
		}
		placed = append(placed, step)
	}
	call := args{"nodeID": "web", "steps": placed}
	maps.Copy(call, more)
	err = n.stdio.Call(n.t.Context(), "xops_apply", call, &r)
	return r, err
}

// applied takes a step that the server refuses, and its rollback, for a refusal of the call.
func (n *node) applied(more args, steps ...args) (r changeReply) {
	n.t.Helper()
	n.do(func(n *node) (_ reply, err error) {
		r, err = n.apply(more, steps...)
		if err == nil && r.Status != "success" {
			err = e2e.ToolError(r.Results[0].Error)
		}
		return reply{}, err
	})
	return r
}

// appliesAndUndoes is the behaviour that steps make exactly these changes, that
// xops_undo takes them back, and that undoing the undo makes them again.
func appliesAndUndoes(name string, given tree, more args, steps []args, want tree) behaviour {
	return behaviour{name, func(n *node) {
		n.plant(given)
		r := n.applied(more, steps...)
		for _, next := range []tree{given, given.with(want)} {
			if maps.Equal(next, given) {
				n.holds(given.with(want))
			}
			id := r.ChangeID
			r = changeReply{}
			check(n.t, n.stdio.Call(n.t.Context(), "xops_undo", args{"changeID": id}, &r))
			if r.Status != "success" {
				n.t.Fatalf("the undo ended as %+v", r)
			}
			n.holds(next)
		}
	}}
}

// rollsBack is the behaviour that a check which fails after the steps leaves all as it was.
func rollsBack(name string, given tree, more args, steps []args) behaviour {
	return behaviour{name, func(n *node) {
		n.plant(given)
		var r changeReply
		n.do(func(n *node) (_ reply, err error) {
			r, err = n.apply(more, append(steps[:len(steps):len(steps)], args{"action": "run", "command": "echo broken; exit 3"})...)
			if err == nil && !strings.HasPrefix(r.Results[0].Error, "step_failed") {
				err = e2e.ToolError(r.Results[0].Error)
			}
			return reply{}, err
		})
		wantEqual(n.t, "outcome", r.Status+" "+r.state(), "failed rolled_back")
		wantText(n.t, r.Results[0].Output, "broken")
		n.holds(given)
	}}
}

var (
	editStep  = args{"action": "edit", "path": "conf", "oldText": "80", "newText": "443"}
	fileSteps = []args{
		editStep,
		{"action": "mkdir", "path": "new/dir"},
		{"action": "write", "path": "new/dir/" + oddName, "content": "odd"},
		{"action": "remove", "path": "src"},
	}
	afterFileSteps = merged(removed(project), changedConf.with(tree{
		"new": directory, "new/dir": directory, "new/dir/" + oddName: file("odd"),
	}))

	modeSteps = []args{
		{"action": "write", "path": "conf", "content": newText, "mode": "0600"},
		{"action": "write", "path": "shared", "content": "", "mode": "0664"},
		{"action": "mkdir", "path": "private", "mode": "0700"},
	}
	afterModeSteps = tree{"conf": file(newText).chmod(0o600), "shared": file("").chmod(0o664), "private": directory.chmod(0o700)}

	releases  = tree{"one": directory, "two": directory, "current": link("one")}
	linkSteps = []args{{"action": "link", "path": "current", "target": "two"}, {"action": "link", "path": "last", "target": "one"}}

	everything = merged(merged(conf, project), releases)
	everyStep  = append(append(linkSteps[:2:2], fileSteps...), modeSteps[1:]...)
)

var changeSets = []behaviour{
	appliesAndUndoes("files and trees", merged(conf, project), nil, fileSteps, afterFileSteps),
}

var changeSetModes = []behaviour{appliesAndUndoes("modes", conf, nil, modeSteps, afterModeSteps)}

var changeSetLinks = []behaviour{
	appliesAndUndoes("links", releases, nil, linkSteps, tree{"current": link("two"), "last": link("one")}),
}

var changeSetOwners = []behaviour{
	appliesAndUndoes("owners", conf, args{"sudo": true}, []args{
		{"action": "write", "path": "conf", "content": newText, "owner": "root:root"},
		{"action": "write", "path": "given", "content": "", "owner": "trusted"},
		{"action": "mkdir", "path": "dir", "owner": "trusted"},
		{"action": "run", "command": "test -O conf", "undoCommand": "true"},
	}, tree{"conf": file(newText).ofRoot(), "given": file(""), "dir": directory}),
	rollsBack("by the node, as root", everything, args{"sudo": true, "confirmSeconds": 30}, everyStep),
}

var changeSetChecks = []behaviour{
	rollsBack("by the gateway", everything, nil, everyStep),
	rollsBack("by the node", everything, args{"confirmSeconds": 30}, everyStep),
	appliesAndUndoes("confirmed", conf, args{"confirmSeconds": 30}, []args{editStep}, changedConf),
}
