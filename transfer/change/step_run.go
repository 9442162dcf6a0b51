package change

import (
	"context"
	"fmt"
	"time"

	"xops/internal/base/fault"
	"xops/sshx/command"
)

// The pause between the tries of a command doubles from the first to the longest.
const (
	firstRetryPause   = 250 * time.Millisecond
	longestRetryPause = 2 * time.Second
)

// Run is the step that runs a command, which must succeed.
type Run struct {
	Command        string `json:"command"`
	UndoCommand    string `json:"undoCommand,omitempty"`
	RunAs          string `json:"runAs,omitempty"`
	RetrySeconds   int    `json:"retrySeconds,omitempty"`   // for how long it is tried again
	TimeoutSeconds int    `json:"timeoutSeconds,omitempty"` // of one try; 0 leaves that to the gate
}

// A Launch names a command that the gate has admitted on a node.
type Launch struct {
	Step int  // the index of a Run
	Undo bool // its UndoCommand
	// Store is given the command's handle before the command is sent, and again
	// whenever that changes. After an error nothing is sent.
	Store func(command.Handle) error
	// Ended is told how it ended, while the node still knows.
	Ended func(command.Result)
}

// Ran is how a command ended.
type Ran struct {
	command.Result
	Output    string // masked; both ends, if it is long
	Truncated bool
}

// A Command is the journal's note of a Run that may have started.
type Command struct {
	Step      int             `json:"step"` // counted from 1; a later line with the same step replaces it
	Run       int             `json:"run"`  // the index of its text among the record's Steps
	Handle    command.Handle  `json:"handle"`
	Outcome   command.Outcome `json:"outcome"`
	ExitCode  *int            `json:"exitCode,omitempty"`
	Undone    bool            `json:"undone,omitempty"` // its undoCommand has succeeded, after the files were restored
	OnlyReads bool            `json:"onlyReads,omitempty"`

	startedOnce bool // in an earlier try
}

func (Run) Action() string { return "run" }

func (Run) Places() []Place { return nil }

func (s Run) Preview(context.Context, *View) (Preview, error) {
	preview := Preview{Does: "run the command"}
	if s.RunAs != "" {
		preview.Does += fmt.Sprintf(" as %q", s.RunAs)
	}
	if s.RetrySeconds > 0 {
		preview.Does += fmt.Sprintf(", again and again for up to %d s until it succeeds", s.RetrySeconds)
	}
	if s.TimeoutSeconds > 0 {
		preview.Does += fmt.Sprintf(", and stop it after %d s", s.TimeoutSeconds)
	}
	return preview, nil
}

func (s Run) Apply(ctx context.Context, w *Work) (Outcome, error) {
	n := w.node
	if n.undoneByGuard {
		return Outcome{Unchanged: true}, nil
	}
	note := &Command{Step: w.index + 1, Run: n.listed[w.index], Outcome: command.NotStarted, OnlyReads: n.OnlyReads(w.index)}
	n.commands = append(n.commands, note)
	launch := Launch{
		Step: w.index,
		Store: func(handle command.Handle) error {
			if err := n.guardTry(note, handle); err != nil {
				return err
			}
			return n.noteCommand(note, true, func() { note.Handle, note.Outcome, note.ExitCode = handle, command.Unknown, nil })
		},
		Ended: func(end command.Result) {
			n.noteCommand(note, false, func() { note.end(end) })
		},
	}
	deadline := time.Now().Add(time.Duration(s.RetrySeconds) * time.Second)
	for pause := firstRetryPause; ; pause = min(2*pause, longestRetryPause) {
		ran := n.Run(ctx, launch)
		err := ran.failure("the command")
		if err == nil {
			n.keepOutput(w.index, ran)
			return Outcome{}, nil
		}
		// Only what was seen to end may be run again.
		left := time.Until(deadline)
		if ran.Outcome == command.Completed && left > 0 && sleep(ctx, min(pause, left)) {
			err = n.checkUnfrozen(w.index)
		}
		if err != nil {
			n.keepOutput(w.index, ran)
			n.result.Failing = &ran
			return Outcome{}, err
		}
	}
}

func (c *Command) end(end command.Result) {
	c.Outcome = end.Outcome
	c.ExitCode = end.ExitCode
	if end.Outcome == command.NotStarted && c.startedOnce {
		c.Outcome = command.Completed
	}
	c.startedOnce = c.Outcome != command.NotStarted
}

// noteCommand updates a command's note and writes it. A handle's updates come
// from another goroutine.
func (n *nodeRun) noteCommand(note *Command, durably bool, update func()) error {
	n.mu.Lock()
	update()
	line := event{Node: n.ID, Command: new(*note)}
	n.mu.Unlock()
	if durably {
		return n.journal.commit(line)
	}
	return n.journal.add(line)
}

// failure returns nil only if the command was seen to succeed.
func (r Ran) failure(what string) error {
	switch {
	case r.Err != nil:
		return r.Err
	case r.OK():
		return nil
	case r.ExitCode != nil:
		return fault.Partial(fault.StepFailed, "%s exited with %d", what, *r.ExitCode)
	}
	return fault.Partial(fault.StepFailed, "%s was ended by signal %s", what, r.Signal)
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return ctx.Err() == nil
	}
}
