package gate

import (
	"crypto/rand"
	"slices"
	"sync"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
	"xops/policy/mask"
	"xops/sshx"
)

// Masks is what one process needs to mask text, and outlives reloads: the key,
// the gateway's own credentials, and the masks that callers have been shown.
type Masks struct {
	loadKey func() ([]byte, error)
	shown   shownSecrets

	mu      sync.Mutex // is held while the key or the credentials' files are read
	key     []byte
	known   []string
	unread  func() []string
	maskers map[string]*mask.Masker // by the digest of their patterns
}

// NewMasks returns Masks that call loadKey at first need, and again until it succeeds.
func NewMasks(loadKey func() ([]byte, error)) *Masks {
	return &Masks{loadKey: loadKey, maskers: map[string]*mask.Masker{}}
}

// AddCredential has a credential of the gateway's masked from now on, also in
// the output of commands that are running.
func (m *Masks) AddCredential(value []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addKnown([]string{string(value)})
}

// AddCredentialsLater has read called once, before anything more is masked.
func (m *Masks) AddCredentialsLater(read func() []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unread = read
}

func (m *Masks) addKnown(values []string) {
	fresh := slices.DeleteFunc(values, func(value string) bool { return slices.Contains(m.known, value) })
	if len(fresh) == 0 {
		return
	}
	m.known = append(m.known, fresh...)
	for _, masker := range m.maskers {
		masker.AddKnown(fresh...)
	}
}

// with returns the masker that has these patterns beside the built-in ones.
func (m *Masks) with(patterns []string) (*mask.Masker, error) {
	if m == nil {
		return nil, fault.New(fault.InternalError, "nothing ran: this gate has no key for masks")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unread != nil {
		m.addKnown(m.unread())
		m.unread = nil
	}
	if m.key == nil {
		key, err := m.loadKey()
		if err != nil {
			return nil, fault.New(fault.MaskUnavailable,
				"nothing ran, because the key that masks secrets cannot be had (%w); an operator must repair it", err)
		}
		m.key = key
	}
	id := digest.Of(patterns)
	if m.maskers[id] == nil {
		masker, err := m.newMasker(m.key, patterns)
		if err != nil {
			return nil, fault.New(fault.MaskUnavailable, "nothing ran: mask_patterns: %w", err)
		}
		m.maskers[id] = masker
	}
	return m.maskers[id], nil
}

func (m *Masks) newMasker(key []byte, patterns []string) (*mask.Masker, error) {
	masker, err := mask.New(key, patterns)
	masker.AddKnown(m.known...)
	return masker, err
}

// withAnyKey is for text that must be written even if the key cannot be had.
// Its masks then hide as well, but match no others.
func (m *Masks) withAnyKey(patterns []string) *mask.Masker {
	if masker, err := m.with(patterns); err == nil {
		return masker
	}
	if m == nil {
		m = new(Masks)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	masker, _ := m.newMasker([]byte(rand.Text()), patterns) // loading the configuration has checked them
	return masker
}

// masker returns the masker for text from n, which is nil where mask_secrets is
// off. An effect asks before it is admitted, so that nothing runs without one.
func (s *Snapshot) masker(n *sshx.Node) (*mask.Masker, error) {
	if !s.Rules.Masks(n.ID) {
		return nil, nil
	}
	return s.Masks.with(s.Rules.MaskPatternsFor(n.ID))
}

const revealLabel = "Reveals secrets"

// reveal tells the approver which secrets an effect lets the caller see, and
// returns the rating that the effect then has at least. No threshold is above it.
func (l *Look) reveal(which string) policy.Rating {
	l.summary.addFact(revealLabel, "YES: "+which)
	l.summary.needsPerson = true
	return policy.Rating{Risk: policy.Dangerous, Reason: "reveals secrets to the caller"}
}
