package command

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"sync"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/keyed"
	"xops/sshx"
	"xops/sshx/secret"
)

const (
	// trustedFor is how long calls go side by side after one has got through. It
	// is short, since the password may be changed at any time.
	trustedFor = 5 * time.Second
	// nodeHold is how long a node is not sent a password that it has refused.
	nodeHold = 5 * time.Minute
	// Other nodes are not sent it for firstAccountHold. Each refusal in a row
	// makes that accountHoldGrowth times as long, up to nodeHold.
	firstAccountHold  = 15 * time.Second
	accountHoldGrowth = 4
	// accountWait is how long a launch waits for another node's, before it goes
	// on as far as its own prompt.
	accountWait = 10 * time.Second
)

// passwordFor is the secret that a mode would answer with, or nil. The
// account's own password is no use to su.
func passwordFor(n *sshx.Node, mode string) *secret.Secret {
	if mode == sudoSu {
		return n.PrivilegePassword
	}
	return cmp.Or(n.PrivilegePassword, n.Password)
}

// sourceOf is equal for secrets that are read from one place.
func sourceOf(s *secret.Secret) string {
	if s == nil {
		return ""
	}
	return fmt.Sprintf("%q %q %q", s.Store.Name, s.Store.Path, s.Item)
}

func readPassword(ctx context.Context, n *sshx.Node, mode string) (string, error) {
	stored := passwordFor(n, mode)
	if stored == nil {
		return "", fault.New(fault.SudoFailed, "%s on %s asks for a password, so nothing was run; "+
			"an operator must set privilege_password_ref", mode, n.ID)
	}
	password, err := stored.Read(ctx)
	switch {
	case ctx.Err() != nil:
		return "", errStoppedEarly()
	case err != nil:
		return "", err
	case bytes.ContainsAny(password, "\r\n\x00"):
		// The prompt would take the first line, and the command the rest.
		return "", fault.New(fault.SudoFailed, "the password for %s has more than one line, so nothing was run; "+
			"an operator must correct it", n.ID)
	}
	return string(password), nil
}

var usualPrompt = regexp.MustCompile(`(?i)password[^\n]*: *$`)

// endsInPrompt reports whether the last line is unfinished, and asks for a password.
func endsInPrompt(n *sshx.Node, seen []byte) bool {
	line := seen[bytes.LastIndexByte(seen, '\n')+1:]
	return len(line) > 0 && cmp.Or(n.PasswordPrompt, usualPrompt).Match(line)
}

// A passwordGuard keeps a wrong password from locking an account. Calls take
// turns unless one has just got through, and after a refusal none tries for a
// while. It does so for each node, and for each account: the nodes that share a
// user's name and the source of its password, and so perhaps one directory server.
type passwordGuard struct {
	now   func() time.Time
	turns keyed.Mutex[string]

	mu      sync.Mutex
	records map[string]*passwordRecord // by the key of a node or an account
}

type passwordRecord struct {
	passed   time.Time // a call got to root, with or without the password
	accepted time.Time // with it

	refusal   error
	heldUntil time.Time

	// For an account, since its password was last accepted:
	hold time.Duration
	// holdsAll is false while the password may be wrong on just one node, which
	// has never accepted it. Then the nodes that have accepted it go on.
	holdsAll bool
}

func (g *passwordGuard) forget() {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.records)
}

// record returns a copy.
func (g *passwordGuard) record(key string) passwordRecord {
	g.mu.Lock()
	defer g.mu.Unlock()
	if record := g.records[key]; record != nil {
		return *record
	}
	return passwordRecord{}
}

func (g *passwordGuard) update(key string, change func(*passwordRecord)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.records[key] == nil {
		g.records[key] = &passwordRecord{}
	}
	change(g.records[key])
}

func (g *passwordGuard) isRecent(t time.Time) bool { return g.now().Sub(t) < trustedFor }

// lock returns nil if the turn does not come in time.
func (g *passwordGuard) lock(ctx context.Context, key string, limit time.Duration) (unlock func()) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	unlock, err := g.turns.Lock(ctx, key)
	if err != nil {
		return nil
	}
	return unlock
}

// A passwordTurn is one attempt's right to send the password. One goroutine
// uses it at a time. A nil turn, which a stop has, allows all and records nothing.
type passwordTurn struct {
	guard      *passwordGuard
	node       *sshx.Node
	nodeKey    string
	accountKey string

	unlockNode    func() // nil unless held
	unlockAccount func()

	withheld        error // why the password must not be sent, if another node has refused it
	workedElsewhere bool  // it had just been accepted when this attempt sent it
	isSettled       bool
}

// enter waits until a launch may begin. The caller must leave the turn.
func (g *passwordGuard) enter(ctx context.Context, n *sshx.Node, mode string) (*passwordTurn, error) {
	user := n.User
	if mode == sudoSu {
		user = "root"
	}
	t := &passwordTurn{
		guard:      g,
		node:       n,
		nodeKey:    "node " + n.Digest() + " " + mode,
		accountKey: "account " + user + " " + sourceOf(passwordFor(n, mode)),
	}

	t.unlockNode = g.lock(ctx, t.nodeKey, startTimeout)
	if t.unlockNode == nil {
		return nil, t.errNoTurn(ctx)
	}
	node := g.record(t.nodeKey)
	if g.now().Before(node.heldUntil) {
		t.leave()
		return nil, node.refusal
	}
	if g.isRecent(node.passed) {
		release(&t.unlockNode)
	}

	// A prompt that is left unanswered can count as a failed login too, so nodes
	// wait here rather than at their prompts.
	if !g.isRecent(g.record(t.accountKey).passed) {
		t.unlockAccount = g.lock(ctx, t.accountKey, accountWait)
	}
	if g.isRecent(g.record(t.accountKey).passed) {
		release(&t.unlockAccount)
	}

	t.withheld = t.accountRefusal()
	if t.withheld != nil {
		t.leave()
		if mode != sudoSudo {
			return nil, t.withheld // su and doas are sure to ask
		}
	}
	return t, nil
}

// claim waits at the prompt until the password may be sent.
func (t *passwordTurn) claim(ctx context.Context) error {
	if t == nil {
		return nil
	}
	g := t.guard
	if t.unlockAccount == nil && !g.isRecent(g.record(t.accountKey).accepted) {
		t.unlockAccount = g.lock(ctx, t.accountKey, startTimeout)
		if t.unlockAccount == nil {
			return t.errNoTurn(ctx)
		}
	}
	t.workedElsewhere = g.isRecent(g.record(t.accountKey).accepted)
	if t.workedElsewhere {
		release(&t.unlockAccount)
	}
	return t.accountRefusal()
}

// accountRefusal is another node's refusal, while it holds for this node too.
func (t *passwordTurn) accountRefusal() error {
	g := t.guard
	account := g.record(t.accountKey)
	workedHere := !g.record(t.nodeKey).accepted.IsZero()
	left := account.heldUntil.Sub(g.now())
	if left <= 0 || (workedHere && !account.holdsAll) {
		return nil
	}
	return fault.New(fault.SudoFailed, "the password was not tried on this node, so nothing was run: %w, and more "+
		"tries may lock the account; an operator should check privilege_password_ref. "+
		"XOps tries other nodes again after a reload, or %s after that refusal", account.refusal, account.hold)
}

func (t *passwordTurn) errNoTurn(ctx context.Context) error {
	if ctx.Err() != nil {
		return sshx.WaitError(ctx, t.node)
	}
	return fault.New(fault.NodeBusy, "an earlier call is still trying the password for %s, so nothing was run; "+
		"try again", t.node.ID)
}

// passed records that the way to root worked, and leaves the turn.
func (t *passwordTurn) passed(sentPassword bool) {
	if t == nil || t.isSettled {
		return
	}
	t.isSettled = true
	now := t.guard.now()
	for _, key := range []string{t.nodeKey, t.accountKey} {
		t.guard.update(key, func(record *passwordRecord) {
			if sentPassword {
				*record = passwordRecord{accepted: now}
			}
			record.passed = now
		})
	}
	t.leave()
}

// refused records that the password was wrong, and returns the error to report.
func (t *passwordTurn) refused(err error) error {
	if t == nil {
		return err
	}
	g := t.guard
	err = fmt.Errorf("%w. XOps tries the password again after a reload, or in %.0f minutes", err, nodeHold.Minutes())
	workedHere := !g.record(t.nodeKey).accepted.IsZero()
	g.update(t.nodeKey, func(node *passwordRecord) {
		*node = passwordRecord{refusal: err, heldUntil: g.now().Add(nodeHold)}
	})
	if t.workedElsewhere && !workedHere {
		return err // it is wrong on this node alone
	}
	g.update(t.accountKey, func(account *passwordRecord) {
		hold := min(max(account.hold*accountHoldGrowth, firstAccountHold), nodeHold)
		*account = passwordRecord{
			refusal:   fmt.Errorf("%s has refused it", t.node.ID),
			heldUntil: g.now().Add(hold),
			hold:      hold,
			holdsAll:  workedHere || account.hold > 0,
		}
	})
	return err
}

// leave lets the next call go on. It may be called more than once.
func (t *passwordTurn) leave() {
	if t != nil {
		release(&t.unlockAccount)
		release(&t.unlockNode)
	}
}

func release(unlock *func()) {
	if *unlock != nil {
		(*unlock)()
		*unlock = nil
	}
}
