package gate

import (
	"container/list"
	"sync"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/policy/mask"
	"xops/sshx"
)

const (
	// maxShownMemory bounds all that is remembered. What was shown longest ago goes first.
	maxShownMemory = 2 << 20
	// shownOverhead is what an entry counts beside its value and origin.
	shownOverhead = 256
	// maxSecretBytes is the longest value that is remembered.
	maxSecretBytes = 16 << 10
	maxOriginBytes = 200
)

// shownSecrets remembers what the masks stand for that each caller was shown on
// each node, so that the caller can use a value without seeing it. It is in
// memory only.
type shownSecrets struct {
	mu     sync.Mutex
	byKey  map[shownKey]*list.Element
	recent list.List // of *shownSecret, the latest first
	bytes  int
}

// A shownKey has the machine too, since a reload can give an ID to another host.
type shownKey struct {
	caller, nodeID, machine, mask string
}

// A shownSecret is the value of a mask, and where the caller first saw that mask.
type shownSecret struct {
	value  string
	origin string // for an approver, such as "the file /etc/app.ini"

	key       shownKey
	ambiguous bool // two values have had this mask
}

func keyOfShown(caller Caller, n *sshx.Node, masked string) shownKey {
	return shownKey{caller: caller.Key(), nodeID: n.ID, machine: n.Machine(), mask: masked}
}

func (s *shownSecret) size() int { return shownOverhead + len(s.value) + len(s.origin) }

// add notes that caller was shown the mask of a secret from n.
func (s *shownSecrets) add(caller Caller, n *sshx.Node, origin string, secret mask.Secret) {
	if len(secret.Value) > maxSecretBytes {
		return
	}
	key := keyOfShown(caller, n, secret.Mask)
	s.mu.Lock()
	defer s.mu.Unlock()
	if element := s.byKey[key]; element != nil {
		earlier := element.Value.(*shownSecret)
		earlier.ambiguous = earlier.ambiguous || earlier.value != secret.Value
		s.recent.MoveToFront(element)
		return
	}
	if s.byKey == nil {
		s.byKey = map[shownKey]*list.Element{}
	}
	entry := &shownSecret{value: secret.Value, origin: text.Clip(origin, maxOriginBytes), key: key}
	s.byKey[key] = s.recent.PushFront(entry)
	s.bytes += entry.size()
	for s.bytes > maxShownMemory {
		oldest := s.recent.Remove(s.recent.Back()).(*shownSecret)
		delete(s.byKey, oldest.key)
		s.bytes -= oldest.size()
	}
}

// find returns what a mask stands for, if caller was shown it on n.
func (s *shownSecrets) find(caller Caller, n *sshx.Node, masked string) (shownSecret, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	element := s.byKey[keyOfShown(caller, n, masked)]
	if element == nil {
		return shownSecret{}, fault.New(fault.UnknownMask,
			"nothing ran: %s is not a mask that you were lately shown on %s; read it there again, then repeat the call",
			masked, n.ID)
	}
	found := *element.Value.(*shownSecret)
	if found.ambiguous {
		return shownSecret{}, fault.New(fault.UnknownMask,
			"nothing ran: %s stands for two values on %s; have the command read the value itself", masked, n.ID)
	}
	return found, nil
}
