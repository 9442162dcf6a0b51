package change

import (
	"context"
	"fmt"
	"io/fs"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx/files"
)

// A Kind is what sort of thing is at a path.
type Kind string

const (
	Absent    Kind = "absent"
	File      Kind = "file"
	Symlink   Kind = "link"
	Directory Kind = "directory" // whatever it holds
	Tree      Kind = "tree"      // a directory with all that it holds
	Special   Kind = "special"   // a device, pipe or socket
)

// A State is what is known of a path. A field that is empty says nothing.
type State struct {
	Kind   Kind    `json:"kind"`
	Access *Access `json:"access,omitempty"`
	Size   *int64  `json:"size,omitempty"`
	SHA256 string  `json:"sha256,omitempty"` // of a file's content, or of a tree's files.Image
	Stamp  string  `json:"stamp,omitempty"`  // of sizes and times; it counts only without SHA256
	Target string  `json:"target,omitempty"`
}

// Access is a mode and an owner, as the journal has them.
type Access struct {
	Mode string `json:"mode"` // in octal
	UID  uint32 `json:"uid"`
	GID  uint32 `json:"gid"`
}

func accessOf(info *files.FileInfo) *Access {
	return &Access{Mode: files.ModeText(info.Mode), UID: info.UID, GID: info.GID}
}

// given is the access that brings a path to this state.
func (s State) given() (files.Access, error) {
	if s.Access == nil {
		return files.Access{}, nil
	}
	mode, err := files.ParseMode(s.Access.Mode)
	return files.Access{Mode: &mode, UID: &s.Access.UID, GID: &s.Access.GID}, err
}

func (s State) size() int64 {
	if s.Size == nil {
		return 0
	}
	return *s.Size
}

// String describes the state in a few words.
func (s State) String() string {
	described := string(s.Kind)
	if s.Target != "" {
		described += fmt.Sprintf(" to %q", s.Target)
	}
	if s.Size != nil {
		described += fmt.Sprintf(" of %d bytes", *s.Size)
	}
	if s.SHA256 != "" {
		described += fmt.Sprintf(", sha256 %.8s", s.SHA256)
	}
	if s.Access != nil && s.Kind != Symlink {
		described += fmt.Sprintf(", mode %s, owner %d:%d", s.Access.Mode, s.Access.UID, s.Access.GID)
	}
	return described
}

// glance is the state as far as a Location shows it.
func glance(at files.Location) State {
	info := at.Info
	switch {
	case info == nil:
		return State{Kind: Absent}
	case info.Mode.IsRegular():
		return State{Kind: File, Access: accessOf(info), Size: new(info.Size), Stamp: digest.Of(info.ModTime.Unix())}
	case info.Mode.IsDir():
		return State{Kind: Directory, Access: accessOf(info)}
	case info.Mode&fs.ModeSymlink != 0:
		return State{Kind: Symlink, Access: accessOf(info)}
	}
	return State{Kind: Special}
}

// fileState is that of a file with this content. info is nil if its access is not known.
func fileState(info *files.FileInfo, content []byte) State {
	state := State{Kind: File, Size: new(int64(len(content))), SHA256: digest.Sum(content)}
	if info != nil {
		state.Access = accessOf(info)
	}
	return state
}

// imageState is that of a path which has been captured.
func imageState(at files.Location, image files.Image) State {
	state := glance(at)
	switch state.Kind {
	case File:
		return fileState(at.Info, image.Items[0].Data)
	case Symlink:
		state.Target = string(image.Items[0].Data)
	case Directory:
		state.Kind = Tree
		state.Size = new(image.Bytes())
		state.SHA256 = image.Digest()
	}
	return state
}

// survey is the state as far as it shows without reading a file.
func survey(ctx context.Context, remote *files.Files, at files.Location) (state State, err error) {
	state = glance(at)
	switch state.Kind {
	case Symlink:
		state.Target, err = remote.ReadLink(ctx, at)
	case Directory:
		var listed files.Survey
		listed, err = remote.Survey(ctx, at)
		if err == nil {
			state = State{Kind: Tree, Access: state.Access, Size: new(listed.Bytes), Stamp: listed.Stamp}
		}
	}
	return state, err
}

// witness is the state of something that need not be kept, in as much detail as
// is quickly had. It serves to tell later whether the thing has changed.
func witness(ctx context.Context, remote *files.Files, at files.Location) State {
	state, err := survey(ctx, remote, at)
	if err != nil || state.size() > maxComparedBytes {
		return state
	}
	switch state.Kind {
	case File:
		if content, err := readWhole(ctx, remote, at, maxComparedBytes); err == nil {
			return fileState(at.Info, content)
		}
	case Tree:
		if image, err := remote.Capture(ctx, at, maxComparedBytes); err == nil {
			return imageState(at, image)
		}
	}
	return state
}

// witnessToMove reads no file of a tree. To move one back loses nothing, so a
// rename need not take as long as a copy.
func witnessToMove(ctx context.Context, remote *files.Files, at files.Location) State {
	if !at.IsDir() {
		return witness(ctx, remote, at)
	}
	state, _ := survey(ctx, remote, at) // after an error, that is what a glance shows
	return state
}

// readWhole returns a file's content, which is not nil.
func readWhole(ctx context.Context, remote *files.Files, at files.Location, limit int64) ([]byte, error) {
	tooLarge := fault.New(fault.TooLarge, "%q is over %d MiB, which is too large for this; use a command", at.Path, limit>>20)
	if at.Info != nil && at.Info.Size > limit {
		return nil, tooLarge
	}
	read, err := remote.Read(ctx, at, 0, limit)
	switch {
	case err != nil:
		return nil, err
	case !read.EOF:
		return nil, tooLarge
	case read.Data == nil:
		return []byte{}, nil
	}
	return read.Data, nil
}

// admits reports whether now is this state, as far as both tell.
func (s State) admits(now State) bool {
	isDir := now.Kind == Directory || now.Kind == Tree
	switch {
	case s.Kind != now.Kind && !(isDir && s.Kind == Directory):
		return false
	case s.Kind == Symlink:
		return s.Target == "" || s.Target == now.Target
	case s.Access != nil && (now.Access == nil || *s.Access != *now.Access):
		return false
	case s.SHA256 != "":
		return s.SHA256 == now.SHA256
	}
	return (s.Size == nil || s.size() == now.size()) && (s.Stamp == "" || s.Stamp == now.Stamp)
}

// observe finds out as much about a path as it takes to compare it with each of
// the states. It also returns a file's content, if that had to be read.
func observe(ctx context.Context, remote *files.Files, at files.Location, states ...State) (now State, content []byte, err error) {
	now = glance(at)
	for _, like := range states {
		switch {
		case now.SHA256 != "" || now.Target != "":
		case now.Kind == Symlink && like.Kind == Symlink:
			now, err = survey(ctx, remote, at)
		case now.Kind == File && like.Kind == File && like.SHA256 != "" && like.size() == now.size():
			content, err = readWhole(ctx, remote, at, like.size())
			now.SHA256 = digest.Sum(content)
		case at.IsDir() && like.Kind == Tree && like.SHA256 != "":
			var image files.Image
			image, err = remote.Capture(ctx, at, like.size())
			if err == nil {
				stamp := now.Stamp
				now = imageState(at, image)
				now.Stamp = stamp
			}
		case at.IsDir() && like.Kind == Tree:
			now, err = survey(ctx, remote, at)
		}
		if err != nil && !fault.Is(err, fault.TooLarge) { // what has grown is in none of the states
			return State{}, nil, err
		}
	}
	return now, content, nil
}

func admitsAny(states []State, now State) bool {
	for _, state := range states {
		if state.admits(now) {
			return true
		}
	}
	return len(states) == 0
}
