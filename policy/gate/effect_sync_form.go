package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/transfer/tree"
)

const (
	maxShownChanges = 20  // that are neither deletions nor sensitive, and change no mode or owner
	maxShownAccess  = 200 // changes of a mode or an owner
	// maxInherited is how many paths are named for what already holds of their root.
	maxInherited = 100
	// maxSyncForm bounds what must be named in one form.
	maxSyncForm = 1 << 20
)

var errUnnameable = fault.New(fault.TooLarge, "a form names every deletion and every sensitive path, and these are over "+
	"the limit of %d KiB for a node or %d KiB in all; sync a smaller part, or fewer nodes", maxShownBytes>>10, maxSyncForm>>10)

// describe gives the facts of a sync. Nodes with the same plan share theirs.
func (t *syncTask) describe(targets []*syncTarget) ([]Fact, error) {
	facts := t.describeSource()
	var plans []*syncPlan
	nodes := map[*syncPlan][]string{}
	for _, target := range targets {
		if target.leftOut != nil {
			continue
		}
		if nodes[target.plan] == nil {
			plans = append(plans, target.plan)
		}
		nodes[target.plan] = append(nodes[target.plan], target.node.ID)
	}
	for _, plan := range plans {
		facts = append(facts, plan.describe("on "+strings.Join(nodes[plan], ", "))...)
	}
	return facts, checkNameable(facts)
}

// describe takes the words that say on which nodes, if any are needed.
func (p *syncPlan) describe(on string) []Fact {
	overview := p.overview()
	if on != "" {
		overview[0] = on + ": " + overview[0]
	}
	facts := withList(nil, "Changes", overview)
	facts = withList(facts, "DELETED "+text.Clip(on, maxReminderBytes), p.deletions())
	return withList(facts, "SENSITIVE "+text.Clip(on, maxReminderBytes), p.sensitive())
}

func checkNameable(facts []Fact) error {
	size := 0
	for _, fact := range facts {
		size += len(fact.Value)
		if len(fact.Value) > maxShownBytes || size > maxSyncForm {
			return errUnnameable
		}
	}
	return nil
}

func withList(facts []Fact, label string, lines []string) []Fact {
	if len(lines) == 0 {
		return facts
	}
	return append(facts, Fact{Label: label, Value: strings.Join(lines, "\n")})
}

func (t *syncTask) describeSource() []Fact {
	s := t.source
	source := fmt.Sprintf("the local path %q", s.Path())
	if s.node != nil {
		source = fmt.Sprintf("%q on %s", s.Path(), s.node.ID)
	}
	if t.Unpack {
		source = "the archive at " + source
	}
	action := fmt.Sprintf("copy %s to %q, and delete nothing", source, t.Path)
	if t.Delete {
		action = fmt.Sprintf("copy %s to %q, and DELETE all else there", source, t.Path)
	}
	facts := []Fact{{Label: "Action", Value: action}}

	var content []string
	if !s.Hidden() {
		content = append(content, s.String(), "sha256 of their list: "+s.Digest())
	}
	switch {
	case !s.Seen() && t.sudo:
		content = append(content, "NOT ALL SEEN: the rest is read after approval, as root if need be")
	case !s.Seen():
		content = append(content, "NOT ALL SEEN: the rest is read after approval")
	}
	facts = withList(facts, "Source", content)
	if t.Owner != "" {
		facts = append(facts, Fact{Label: "Owner", Value: t.Owner})
	}
	if len(t.Exclude) > 0 {
		facts = append(facts, Fact{Label: "Excluded", Value: fmt.Sprintf("%q", t.Exclude)})
	}
	facts = withList(facts, "SECRET files that are copied", s.secrets.lines(s.Path()))
	return withList(facts, "Left out, and NOT copied", s.leftOutLines())
}

func (s *syncSource) leftOutLines() []string {
	var notes syncNotes
	for _, left := range s.LeftOut() {
		notes = append(notes, syncNote{name: left.Name, why: left.Why})
	}
	return notes.lines(s.Path())
}

// shownPath keeps a name on its line.
func shownPath(root, name string, isDir bool) string {
	if name != "" {
		root = strings.TrimSuffix(root, "/")
	}
	if isDir {
		name += "/"
	}
	return text.Visible(root + name)
}

// lines name each path. Only what follows from the root is counted, if there is much of it.
func (notes syncNotes) lines(root string) (lines []string) {
	ofRoot := map[string]bool{}
	count := map[string]int{}
	for _, note := range notes {
		ofRoot[note.why] = ofRoot[note.why] || note.name == ""
		count[note.why]++
	}
	for _, note := range notes {
		counted := ofRoot[note.why] && count[note.why] > maxInherited && (note.why == whySecret || note.why == whySystem)
		switch {
		case !counted:
			lines = append(lines, shownPath(root, note.name, false)+": "+text.Visible(note.why))
		case note.name == "":
			lines = append(lines, shownPath(root, "", false)+", and every path in it: "+note.why)
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func (p *syncPlan) sensitive() []string {
	isDeletion := func(note syncNote) bool { return note.why == whyDeleted }
	return slices.DeleteFunc(slices.Clone(p.notes), isDeletion).lines(p.at.Path)
}

var changeWords = map[tree.Kind]string{
	tree.Add: "add", tree.Replace: "replace", tree.Adjust: "set the attributes of", tree.Unseen: "write if it differs",
}

// overview counts the changes, and names the first few. Changes of access come first.
func (p *syncPlan) overview() []string {
	var access, others []string
	unnamed := 0
	for _, change := range p.Changes {
		line := func() string { return changeWords[change.Kind] + " " + shownPath(p.at.Path, change.Name, change.IsDir) }
		switch {
		case change.Kind == tree.Delete:
		case change.Detail != "" && len(access) < maxShownAccess:
			access = append(access, line()+" ("+change.Detail+")")
		case change.Detail == "" && len(others) < maxShownChanges:
			others = append(others, line())
		default:
			unnamed++
		}
	}
	counts := p.Counts.String()
	if p.Unlisted != nil {
		counts += "; not all could be compared"
	}
	lines := slices.Concat([]string{counts}, access, others)
	if unnamed > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", unnamed))
	}
	return lines
}

// deletions names every one. If that is too long for a form, a directory that goes
// stands for all in it.
func (p *syncPlan) deletions() (lines []string) {
	var names []string
	isDir := map[string]bool{}
	for _, change := range p.Changes {
		if change.Kind == tree.Delete {
			names = append(names, change.Name)
			isDir[change.Name] = change.IsDir
		}
	}
	for _, note := range p.notes {
		if note.why == whyDeleted {
			names = append(names, note.name)
			isDir[note.name] = false
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	size := 0
	for _, name := range names {
		lines = append(lines, shownPath(p.at.Path, name, isDir[name]))
		size += len(lines[len(lines)-1]) + 1
	}
	if size <= maxShownBytes {
		return lines
	}

	topOf := map[string]string{}
	inside := map[string]int{}
	for _, name := range names {
		topOf[name] = cmp.Or(topOf[name[:strings.LastIndexByte(name, '/')]], name)
		inside[topOf[name]]++
	}
	// The dot keeps a name from passing for a heading, or for the context of a diff, which may be left out.
	lines = []string{"in " + shownPath(p.at.Path, "", false) + ":"}
	for _, name := range names {
		switch {
		case inside[name] == 1:
			lines = append(lines, shownPath(".", name, isDir[name]))
		case inside[name] > 1:
			lines = append(lines, fmt.Sprintf("%s and all %d entries in it", shownPath(".", name, true), inside[name]-1))
		}
	}
	return lines
}
