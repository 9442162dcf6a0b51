package tree

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// A Kind is what happens to one path.
type Kind uint8

const (
	same    Kind = iota
	Add          // nothing is there
	Replace      // the content, the link's text or the kind differs
	Adjust       // only the mode, the owner or the time differs
	Delete
	Unseen // it is written if it differs, which could not be seen
)

// A Change is what a sync does to one path.
type Change struct {
	Name   string // as an Entry has it
	Detail string // how an existing mode or owner changes
	Remark string // what makes it sensitive, whatever its path
	Kind   Kind
	IsDir  bool
	SetsID bool // the file will run as its owner or its group
}

// Counts are of files and links, but for Directories.
type Counts struct {
	Added       int `json:"added"`
	Changed     int `json:"changed"`
	Deleted     int `json:"deleted"`
	Unchanged   int `json:"unchanged"`
	Unseen      int `json:"notCompared,omitempty"`
	Directories int `json:"directories,omitempty"` // added, changed or deleted
}

func (c Counts) String() string {
	text := fmt.Sprintf("%d added, %d changed, %d deleted, %d unchanged", c.Added, c.Changed, c.Deleted, c.Unchanged)
	if c.Unseen > 0 {
		text += fmt.Sprintf(", %d not compared", c.Unseen)
	}
	if c.Directories > 0 {
		text += fmt.Sprintf("; directories made, changed or deleted: %d", c.Directories)
	}
	return text
}

// A Plan is what a sync would do on one node. Its lists are sorted by name.
type Plan struct {
	Changes  []Change
	Unlisted []string // paths at and below which the source or the destination could not be seen
	Counts   Counts
}

func (p *Plan) add(change Change) {
	if change.Kind != same {
		p.Changes = append(p.Changes, change)
	}
	switch {
	case change.IsDir && change.Kind == same:
	case change.IsDir:
		p.Counts.Directories++
	case change.Kind == same:
		p.Counts.Unchanged++
	case change.Kind == Add:
		p.Counts.Added++
	case change.Kind == Delete:
		p.Counts.Deleted++
	case change.Kind == Unseen:
		p.Counts.Unseen++
	default:
		p.Counts.Changed++
	}
}

// Empty says that the destination was seen to need nothing.
func (p *Plan) Empty() bool { return p.Changes == nil && p.Unlisted == nil }

// Digest is equal for plans that do the same.
func (p *Plan) Digest() string {
	sum := sha256.New()
	for _, c := range p.Changes {
		fmt.Fprintf(sum, "%d %t %s\x00%s\x00%s\x00", c.Kind, c.IsDir, c.Name, c.Detail, c.Remark)
	}
	fmt.Fprintf(sum, "%q", p.Unlisted)
	return hex.EncodeToString(sum.Sum(nil))
}

func (p *Plan) find(name string) *Change {
	i, found := slices.BinarySearchFunc(p.Changes, name, func(c Change, name string) int { return strings.Compare(c.Name, name) })
	if !found {
		return nil
	}
	return &p.Changes[i]
}

// Lists says that p has a change, or one that does more to its path.
func (p *Plan) Lists(change Change) bool {
	listed := p.find(change.Name)
	switch {
	case listed == nil || listed.IsDir != change.IsDir || listed.Remark != change.Remark:
		return false
	case listed.Kind == Unseen && p.Hides(change.Name): // so nothing was known of the old mode
		return change.Kind != Delete
	case change.Detail != listed.Detail && change.Detail != "":
		return false
	case listed.Kind == Replace || listed.Kind == Unseen:
		return change.Kind != Delete
	}
	return change.Kind == listed.Kind
}

// Hides says that name lies where p could not look.
func (p *Plan) Hides(name string) bool {
	for {
		if _, found := slices.BinarySearch(p.Unlisted, name); found {
			return true
		}
		if name == "" {
			return false
		}
		name = parentOf(name)
	}
}
