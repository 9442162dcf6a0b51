package front

import "sync"

// slots is a semaphore that never waits, and of which no endpoint can take all:
// half of it, in equal shares, is kept for the endpoints that it is owed to.
type slots struct {
	limit int

	mu     sync.Mutex
	taken  int
	held   map[string]int
	owners []string
}

func newSlots(limit int) *slots { return &slots{limit: limit, held: map[string]int{}} }

func (s *slots) shareAmong(owners []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owners = owners
}

// take is also for a holder that is no owner, and so is owed nothing.
func (s *slots) take(holder string) (release func(), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	share, owed := max(s.limit/(2*len(s.owners)), 1), 0
	if s.held[holder] >= share {
		for _, other := range s.owners {
			owed += max(share-s.held[other], 0)
		}
	}
	if s.taken+owed >= s.limit {
		return nil, false
	}
	s.taken++
	s.held[holder]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.taken--
		s.held[holder]--
	}, true
}
