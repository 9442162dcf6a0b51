package command

import (
	"bytes"
	"strconv"

	"xops/internal/base/lazy"
)

// An event is what a stage of a launch announces, as MARK:EVENT:PID:PARENT.
type event string

const (
	eventLoad       event = "load"        // load.sh waits for the long line
	eventAccount    event = "account"     // the account's start-up files are done, and sudo, doas or su is next
	eventNoTerminal event = "no-terminal" // the server gave none
	eventAskAgain   event = "again"       // sudo took the password, and will ask again
	eventAskLast    event = "last"        // sudo will ask once more, and then run the command
	eventRoot       event = "root"        // the way to root worked
	eventEnv        event = "env"         // env.sh waits for the variables
	eventBadEnv     event = "bad-env"     // and could not set them
	eventOtherShell event = "other-shell" // a shell that is not ours reads stdin
	eventInput      event = "input"       // shield.sh waits for all that the command is to read
	eventNoSpool    event = "no-spool"    // shield.sh cannot work here, and has run nothing
	eventShield     event = "shield"      // it has a spool, whose stream is next
	eventBadCwd     event = "cwd"
	eventStderr     event = "stderr" // on that stream: the rest of it is the command's
	eventReady      event = "ready"  // the command is next
)

// A processID names a process. A PID alone might have been given to another.
type processID struct {
	pid    int
	parent int
}

// An announcement is an event, and the bytes around its line.
type announcement struct {
	event   event
	process processID // for eventReady
	before  []byte
	after   []byte
}

var afterMark = lazy.Compile(`^:([a-z-]+):(\d{1,9}):(\d{1,9})\r?\n`)

// findAnnouncement returns the first in data.
func findAnnouncement(data []byte, mark string) (announcement, bool) {
	for searched := 0; ; {
		offset := bytes.Index(data[searched:], []byte(mark))
		if offset < 0 {
			return announcement{}, false
		}
		start := searched + offset
		searched = start + len(mark)
		fields := afterMark.FindSubmatch(data[searched:])
		if fields == nil {
			continue
		}
		// Nine digits always fit.
		pid, _ := strconv.Atoi(string(fields[2]))
		parent, _ := strconv.Atoi(string(fields[3]))
		return announcement{
			event:   event(fields[1]),
			process: processID{pid: pid, parent: parent},
			before:  data[:start],
			after:   data[searched+len(fields[0]):],
		}, true
	}
}
