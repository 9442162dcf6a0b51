//go:build linux

package campaign

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"
)

var (
	shielding  = regexp.MustCompile(`xops-[0-9a-f]{16} ([0-9a-f]{24}) \d+ open `)
	following  = regexp.MustCompile(`' sh ([0-9a-f]{24}) \d+ (void|seen)$`)
	collecting = regexp.MustCompile(`' sh ([0-9a-f]{24})$`)
)

// A spool is a node's play of a shielded command. It has no pid if the command
// must never start.
type spool struct {
	pid    string
	ended  chan struct{} // closed after the rest is set
	stream string
	status int
}

func innerFrame(id, event string, a any) string { return fmt.Sprintf("\x1e%s %s %v 0\n", id, event, a) }
func outerFrame(id, event string, a, b any) string {
	return fmt.Sprintf("\x1d%s %s %v %v\n", id, event, a, b)
}

// shield plays shield.sh.
func (n *node) shield(ctx context.Context, o *op, mark, id string, channel ssh.Channel) int {
	ctx, pid, end := n.spawn(ctx)
	s := &spool{pid: pid, ended: make(chan struct{})}
	if _, isVoid := n.spools.LoadOrStore(id, s); isVoid {
		end()
		return 1
	}
	n.ledger.record(o, n.id, true)
	start := innerFrame(id, "process", pid) + mark + ":ready:0:0\n"
	io.WriteString(channel, mark+":shield:0:0\n"+start)

	var rest strings.Builder
	s.status = n.play(ctx, o, &rest)
	rest.WriteString(innerFrame(id, "exit", s.status))
	s.stream = start + rest.String()
	close(s.ended)
	end()
	io.WriteString(channel, rest.String()+innerFrame(id, "closed", 0))

	for lines := bufio.NewScanner(channel); lines.Scan(); {
		if lines.Text() == "collect-"+id {
			n.spools.Delete(id)
			return 0
		}
	}
	return 1
}

// follow plays follow.sh.
func (n *node) follow(id string, channel ssh.Channel) {
	const uptime = 1 << 20
	found, _ := n.spools.LoadOrStore(id, &spool{})
	s := found.(*spool)
	if s.pid == "" {
		io.WriteString(channel, outerFrame(id, "absent", "yes", uptime))
		return
	}
	io.WriteString(channel, outerFrame(id, "process", s.pid, 0))
	<-s.ended
	io.WriteString(channel, s.stream+outerFrame(id, "closed", 0, 0)+outerFrame(id, "exit", s.status, 0))
}
