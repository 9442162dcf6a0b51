package gate

import (
	"context"
	"fmt"
	"io/fs"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/files"
)

const (
	// KeepMode, as an upload's mode, gives the new file that of the one it replaces.
	KeepMode = "keep"

	defaultUploadMode fs.FileMode = 0o600
	setIDModes                    = fs.ModeSetuid | fs.ModeSetgid
)

// parseUploadMode returns what an upload's mode asks for whatever it replaces.
func parseUploadMode(text string) (files.Access, error) {
	if text == "" || text == KeepMode {
		return files.Access{}, nil
	}
	mode, err := files.ParseMode(text)
	if err != nil {
		return files.Access{}, fault.New(fault.InvalidArguments,
			`mode %.20q is neither an octal number up to 7777 nor "keep"; write it like "0644"`, text)
	}
	return files.Access{Mode: &mode}, nil
}

// settleAccess fixes the mode and owner of a sighted upload, shows them, and rates them.
func (t *transferProposal) settleAccess(ctx context.Context, look *Look, keep bool) (policy.Rating, error) {
	old := t.sighting.Info
	replaces := t.terms.Overwrite && t.sighting.Regular() == nil
	remote := look.gate.options.Files.On(t.node, false)
	var owner files.NewOwner
	if replaces {
		var err error
		owner, err = remote.OwnerOfNew(ctx, t.sighting.Location)
		if err != nil {
			return policy.Rating{}, err
		}
	}
	if replaces && keep {
		t.terms.Access = keptAccess(old, owner, t.sighting.told)
		t.terms.Replaces = old
	}
	if t.terms.Replaces != nil && t.sighting.told { // the account may not be in its file's group
		if err := remote.CheckChangeable(ctx, t.sighting.Location, t.terms.Access); err != nil {
			return policy.Rating{}, err
		}
	}

	mode := defaultUploadMode
	if t.terms.Access.Mode != nil {
		mode = *t.terms.Access.Mode
	}
	switch {
	case t.terms.Overwrite && !t.sighting.told: // not even whether a file is there may show
		look.summary.addFact("Mode", unseenAccessFact(mode, keep, t.node))
	case replaces:
		look.summary.addFact("Mode", modeChangeFact(old, mode))
		if t.terms.Access.UID == nil && !owner.Owns(old) {
			look.summary.addFact("Owner", ownerChangeFact(old, owner, t.node))
		}
	default:
		look.summary.addFact("Mode", files.ModeText(mode))
	}
	if mode&setIDModes != 0 {
		return policy.Rating{Risk: policy.Dangerous, Reason: "installs a set-ID program"}, nil
	}
	return policy.Rating{}, nil
}

// keptAccess is as much of old's as the account can give a new file. A set-ID bit
// stays only with its owner, and only where the approver is shown it.
func keptAccess(old *files.FileInfo, owner files.NewOwner, shown bool) files.Access {
	kept := files.AccessOf(old)
	keepsOwner := owner.Known && (owner.UID == 0 || owner.UID == old.UID)
	if !keepsOwner {
		kept = files.Access{Mode: kept.Mode}
	}
	if !keepsOwner || !shown {
		*kept.Mode &^= setIDModes
	}
	return kept
}

func unseenAccessFact(mode fs.FileMode, keep bool, n *sshx.Node) string {
	if keep {
		return "that of any file that is replaced, without set-ID bits, or else 0600; the owner may change to " + n.User
	}
	return fmt.Sprintf("%s, with the owner %s, whatever a file that is replaced has", files.ModeText(mode), n.User)
}

func modeChangeFact(old *files.FileInfo, mode fs.FileMode) string {
	if old.Mode == mode {
		return files.ModeText(mode) + ", as now"
	}
	return fmt.Sprintf("CHANGES from %s to %s", files.ModeText(old.Mode), files.ModeText(mode))
}

func ownerChangeFact(old *files.FileInfo, owner files.NewOwner, n *sshx.Node) string {
	if !owner.Known {
		return fmt.Sprintf("may change from %d:%d to %s", old.UID, old.GID, n.User)
	}
	return fmt.Sprintf("CHANGES from %d:%d to %s (%d:%d)", old.UID, old.GID, n.User, owner.UID, owner.GID)
}
