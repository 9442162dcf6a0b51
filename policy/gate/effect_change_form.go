package gate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/policy"
	"xops/sshx/files/edit"
	"xops/transfer/change"
)

// This file words a change set for its approver, from the values that are then carried out.

const (
	// maxVariants is how many different diffs of one step are shown with the lines
	// around them. Past it, nodes that differ only in those lines are shown together.
	maxVariants = 4
	// maxChangeFormBytes bounds all the diffs and commands of one change.
	maxChangeFormBytes = 4 << 20
	maxNamedNodes      = 8

	cannotUndoLabel = "CANNOT BE UNDONE"
	contentLabel    = "Content"
)

// A ShownStep is one step on the nodes where it does the same.
type ShownStep struct {
	Step        int      `json:"step"`
	Action      string   `json:"action"`
	NodeIDs     []string `json:"nodeIDs,omitempty"` // unless it is all of them
	Path        string   `json:"path,omitempty"`
	Does        string   `json:"does"`
	Unchanged   bool     `json:"unchanged,omitempty"`
	Diff        string   `json:"diff,omitempty"`
	Command     string   `json:"command,omitempty"`
	UndoCommand string   `json:"undoCommand,omitempty"`
	CannotUndo  string   `json:"cannotUndo,omitempty"`
	OnlyReads   bool     `json:"onlyReads,omitempty"`

	unseen  bool
	leadsTo map[string][]string // the nodes, by where Path leads on them, if that is elsewhere
	secret  bool                // its path is secret or protected, on any of the nodes
}

func (l *Look) messageMask() messageMask {
	return messageMask{snapshot: l.snapshot, nodeIDs: l.summary.Nodes}
}

// describeRequest puts into the summary what is known before any node is asked.
func (c *changeProposal) describeRequest() {
	summary := &c.look.summary
	summary.addReason(c.Reason)
	var commands []string
	for _, step := range c.distinctSteps() {
		for _, p := range step.Places() {
			summary.Paths = append(summary.Paths, p.Name)
		}
		run, _ := step.(change.Run)
		for _, text := range commandsOf(run) {
			commands = append(commands, text)
			summary.Sudo = summary.Sudo || !c.DryRun && c.asked(run, text).AsRoot()
		}
	}
	summary.Paths = distinct(summary.Paths)
	summary.Command = strings.Join(distinct(commands), "\n")
	summary.InSteps = !c.alone
	if !c.alone && !c.DryRun {
		summary.Effect = policy.EffectChange.String()
	}
}

// describePaths adds where the paths lead.
func (c *changeProposal) describePaths() {
	var paths []string
	for _, m := range c.members {
		if m.plan == nil {
			continue
		}
		for _, step := range m.plan.Steps {
			for i, p := range step.Step.Places() {
				paths = append(paths, p.Name, cmp.Or(step.At[i].Path, p.Name))
			}
		}
	}
	summary := &c.look.summary
	summary.Paths = distinct(append(paths, summary.Paths...))
}

// distinct keeps the first of equal texts.
func distinct(texts []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(texts, func(text string) bool {
		wasSeen := seen[text]
		seen[text] = true
		return wasSeen
	})
}

func nameNodes(ids []string) string {
	if len(ids) <= maxNamedNodes {
		return strings.Join(ids, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(ids[:maxNamedNodes], ", "), len(ids)-maxNamedNodes)
}

// describeSteps shows each diff and command once, with the nodes that differ apart.
func (c *changeProposal) describeSteps() error {
	longest := 0
	for _, m := range c.members {
		longest = max(longest, len(m.steps))
	}
	size := 0
	for index := range longest {
		variants := c.variantsOf(index, func(diff string) string { return diff })
		if len(variants) > maxVariants {
			variants = c.variantsOf(index, edit.WithoutContext)
		}
		for _, shown := range variants {
			size += len(shown.Diff) + len(shown.Command) + len(shown.UndoCommand)
		}
		c.shown = append(c.shown, variants...)
	}
	switch {
	case c.alone:
		c.describeAlone(c.shown[0])
	case size > maxChangeFormBytes:
		return fault.New(fault.TooLarge, "its diffs come to over %d MiB, which nobody can review; make several changes, or upload the files",
			maxChangeFormBytes>>20)
	case !c.DryRun:
		c.describeSet()
	}
	return nil
}

// variantsOf groups the nodes by what one step does there. The largest group comes first.
func (c *changeProposal) variantsOf(index int, trim func(diff string) string) (variants []ShownStep) {
	type likeness struct {
		change.Run
		action, path, does, diff, lost string
		unchanged, unseen, onlyReads   bool
	}
	masks := c.look.messageMask()
	indexOf := map[likeness]int{}
	for _, m := range c.members {
		if index >= len(m.steps) {
			continue
		}
		step, preview := m.steps[index], m.plan.Steps[index].Preview
		like := likeness{action: step.Action(), path: change.NamedPath(step), does: preview.Does, unchanged: preview.Unchanged}
		like.Run, _ = step.(change.Run)
		like.onlyReads = m.onlyReadsIn(index)
		if !preview.Unchanged {
			like.diff, like.lost, like.unseen = trim(preview.Diff), preview.Lost, preview.Unseen
		}
		if _, isKnown := indexOf[like]; !isKnown {
			indexOf[like] = len(variants)
			variants = append(variants, ShownStep{
				Step:        index + 1,
				Action:      like.action,
				Path:        like.path,
				Does:        masks.text(like.does),
				Unchanged:   like.unchanged,
				Diff:        like.diff,
				Command:     like.Command,
				UndoCommand: like.UndoCommand,
				CannotUndo:  like.lost,
				OnlyReads:   like.onlyReads,
				unseen:      like.unseen,
				leadsTo:     map[string][]string{},
			})
		}
		shown := &variants[indexOf[like]]
		shown.NodeIDs = append(shown.NodeIDs, m.node.ID)
		for _, at := range m.plan.Steps[index].At {
			shown.secret = shown.secret || slices.ContainsFunc([]string{like.path, at.Path}, c.look.IsSecret)
		}
		if resolved := m.plan.Steps[index].Path(); resolved != "" && resolved != shown.Path {
			shown.leadsTo[resolved] = append(shown.leadsTo[resolved], m.node.ID)
		}
	}
	order.Sort(variants, func(a, b ShownStep) int { return len(b.NodeIDs) - len(a.NodeIDs) })
	for i := range variants {
		if len(variants[i].NodeIDs) == len(c.members) {
			variants[i].NodeIDs = nil
		}
		if variants[i].Command != "" && variants[i].UndoCommand == "" && !variants[i].OnlyReads {
			variants[i].CannotUndo = "it has no undoCommand, so what it does stays"
		}
	}
	return variants
}

// describeAlone is the form of a file tool. Its facts follow from the file's version.
func (c *changeProposal) describeAlone(shown ShownStep) {
	summary := &c.look.summary
	add := func(label, value string, isContent bool) {
		summary.Facts = append(summary.Facts, Fact{Label: label, Value: value, Content: isContent, ofState: true, ofSecret: shown.secret})
	}
	if shown.Unchanged {
		shown.Does += "; that is already so"
	}
	add("Action", shown.Does, false)
	if content, isAllNew := change.ContentToShow(c.members[0].plan.Steps[0]); isAllNew {
		add(contentLabel, content, true)
	} else if shown.Diff != "" {
		add("Diff", shown.Diff, true)
	}
	switch {
	case shown.CannotUndo != "":
		add(cannotUndoLabel, shown.CannotUndo, false)
	case shown.unseen:
		add("Undo", "what is there now was not looked at; if it is too large to keep, this cannot be undone", false)
	}
}

func (c *changeProposal) describeSet() {
	summary := &c.look.summary
	summary.Does = c.outline()
	if c.undoes != nil {
		summary.addFact("Takes back", fmt.Sprintf("change %s, made with %s at %s",
			c.undoes.ID, c.undoes.Tool, c.undoes.Began.Format("2006-01-02 15:04:05 MST")))
	}
	var lost, harmless []string
	for _, shown := range c.shown {
		name := fmt.Sprintf("step %d", shown.Step)
		if shown.NodeIDs != nil {
			name += " on " + strings.Join(shown.NodeIDs, ", ")
		}
		c.describeStep(name, shown)
		if shown.CannotUndo != "" {
			lost = append(lost, fmt.Sprintf("%s cannot be undone: %s", name, shown.CannotUndo))
		}
		if shown.OnlyReads && shown.UndoCommand == "" {
			harmless = append(harmless, name+" cannot be undone, and need not be: it only reads")
		}
	}
	c.describeOtherPaths()
	if harmless != nil {
		summary.addFact("Without an undoCommand", strings.Join(harmless, "\n"))
	}
	if doubts := c.notes(func(u change.Undoing) []string { return u.Doubts }); doubts != nil {
		summary.addFact("Not known", strings.Join(doubts, "\n"))
	}
	lost = append(lost, c.notes(func(u change.Undoing) []string { return u.Notes })...)
	if lost != nil {
		summary.addFact(cannotUndoLabel, strings.Join(lost, "\n"))
	}
	summary.addFact("If a step fails", c.describeFailure())
}

func (c *changeProposal) describeStep(name string, shown ShownStep) {
	summary := &c.look.summary
	title := "S" + name[1:]
	switch {
	case shown.Unchanged:
		summary.addFact(title+", unchanged, since it is already true", shown.Path)
	case shown.Command != "":
		summary.addFact(title+", "+shown.Does, shown.Command)
	default:
		summary.addFact(title+", "+shown.Does, shown.Path)
	}
	if len(shown.leadsTo) > 0 {
		summary.addFact("That path leads to", shown.describeLeads(len(c.members)))
	}
	if shown.Diff != "" {
		label := fmt.Sprintf("Diff of step %d", shown.Step)
		summary.Facts = append(summary.Facts, Fact{Label: label, Value: shown.Diff, Content: true, ofSecret: shown.secret})
	}
	switch {
	case shown.UndoCommand == "":
	case c.undoes != nil:
		summary.addFact(fmt.Sprintf("If this undo is itself undone, step %d runs", shown.Step), shown.UndoCommand)
	default:
		summary.addFact(fmt.Sprintf("To take step %d back", shown.Step), shown.UndoCommand)
	}
}

// describeLeads quotes each path, since a name may hold a line end.
func (s ShownStep) describeLeads(allNodes int) string {
	var lines []string
	for _, path := range slices.Sorted(maps.Keys(s.leadsTo)) {
		line := strconv.Quote(path)
		if nodes := s.leadsTo[path]; len(nodes) < cmp.Or(len(s.NodeIDs), allNodes) {
			line += " on " + nameNodes(nodes)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// describeOtherPaths shows those that no step has as its own, such as the source of a sync.
func (c *changeProposal) describeOtherPaths() {
	isShown := map[string]bool{}
	for _, shown := range c.shown {
		isShown[shown.Path] = true
		for path := range shown.leadsTo {
			isShown[path] = true
		}
	}
	for _, path := range c.look.summary.Paths {
		if !isShown[path] {
			c.look.summary.addFact("Path", path)
		}
	}
}

// notes are those of an undo, each once with its nodes.
func (c *changeProposal) notes(of func(change.Undoing) []string) (notes []string) {
	nodesOf := map[string][]string{}
	for _, m := range c.members {
		for _, note := range of(m.undoing) {
			if nodesOf[note] == nil {
				notes = append(notes, note)
			}
			nodesOf[note] = append(nodesOf[note], m.node.ID)
		}
	}
	for i, note := range notes {
		notes[i] = fmt.Sprintf("of that change, on %s: %s", nameNodes(nodesOf[note]), note)
	}
	return notes
}

// outline says in one line what the steps do.
func (c *changeProposal) outline() string {
	var doings []string
	paths := map[string]bool{}
	for _, m := range c.members {
		for i, step := range m.plan.Steps {
			if s, isRun := m.commands[launchKey{step: i}]; isRun && s.effect == policy.EffectChange {
				doings = append(doings, s.does)
			} else if !isRun && !step.Preview.Unchanged {
				paths[change.NamedPath(step.Step)] = true
			}
		}
	}
	const mostDoings = 4
	doings = distinct(doings)
	if len(doings) > mostDoings {
		doings = append(doings[:mostDoings], "and more")
	}
	if len(paths) > 0 || len(doings) == 0 {
		doings = slices.Insert(doings, 0, "changes "+counted(len(paths), "path"))
	}
	return fmt.Sprintf("in %s on %s: %s", counted(c.shown[len(c.shown)-1].Step, "step"), counted(len(c.members), "node"), strings.Join(doings, "; "))
}

func counted(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func (c *changeProposal) describeFailure() string {
	onNode := "its node is rolled back"
	if c.undoes != nil {
		onNode = "the undo stops there"
	}
	if c.ConfirmSeconds > 0 {
		onNode += fmt.Sprintf("; a node also rolls itself back unless XOps can log in afresh within %d s", c.ConfirmSeconds)
	}
	if len(c.members) == 1 {
		return onNode
	}
	finished := "are rolled back too"
	if c.StopOnly {
		finished = "stay as they are"
	}
	return fmt.Sprintf("%s; no more nodes start, and those that are done %s\n%s goes first and alone, then %d at a time",
		onNode, finished, c.members[0].node.ID, cmp.Or(c.Batch, change.DefaultBatch))
}
