package mcp

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"xops/internal/base/digest"
)

const (
	nonceBytes = 16
	// maxSpent bounds the answers that are taken within one formTimeout.
	maxSpent = 1 << 16
)

// A formState is what the client keeps for us, as requestState, while a modern
// form is open. The client can read it but not change it.
type formState struct {
	Nonce       string        `json:"nonce"`
	Expiry      time.Duration `json:"expiry"` // as an age of the stateKeeper
	Tool        string        `json:"tool"`
	Binding     string        `json:"binding"`
	OperationID string        `json:"operation"`
}

// A stateKeeper signs states, and lets each be used once before it expires. Its key
// and its list of spent nonces both end with the process, so a restart revives none.
type stateKeeper struct {
	key     []byte
	started time.Time
	spent   nonceSet
}

func newStateKeeper() *stateKeeper {
	return &stateKeeper{key: []byte(rand.Text()), started: time.Now()}
}

// age is the clock for expiry. Were it the time of day, setting that back would
// revive a state whose nonce has been forgotten.
func (k *stateKeeper) age() time.Duration { return time.Since(k.started) }

// issue gives state a nonce and an expiry, and returns it as PAYLOAD.SIGNATURE.
func (k *stateKeeper) issue(state formState) string {
	state.Nonce = digest.Random(nonceBytes)
	state.Expiry = k.age() + formTimeout
	payload := base64.RawURLEncoding.EncodeToString(encode(state))
	return payload + "." + k.signatureOf(payload)
}

func (k *stateKeeper) sinceIssue(state formState) time.Duration {
	return k.age() - (state.Expiry - formTimeout)
}

func (k *stateKeeper) signatureOf(payload string) string {
	mac := hmac.New(sha256.New, k.key)
	mac.Write([]byte(payload))
	return hex.EncodeToString(mac.Sum(nil))
}

// verify reads a state if k issued it. The state may be spent, or have expired.
func (k *stateKeeper) verify(signed string) (state formState, genuine bool) {
	payload, signature, _ := strings.Cut(signed, ".")
	if !hmac.Equal([]byte(signature), []byte(k.signatureOf(payload))) {
		return formState{}, false
	}
	data, err := base64.RawURLEncoding.DecodeString(payload)
	if err != nil {
		return formState{}, false
	}
	if err := json.Unmarshal(data, &state); err != nil {
		return formState{}, false
	}
	return state, true
}

// spend reports whether this is the first use of state, and in time.
func (k *stateKeeper) spend(state formState) (fresh bool) {
	firstUse := k.spent.add(state.Nonce)
	// The clock is read second: a nonce that add had forgotten has expired by now.
	return firstUse && k.age() < state.Expiry
}

// A nonceSet remembers each nonce for at least formTimeout. It keeps two
// generations, and drops the older when the newer is formTimeout old.
type nonceSet struct {
	mu           sync.Mutex
	current      map[string]bool
	previous     map[string]bool
	currentSince time.Time
}

// add reports whether the nonce is new. When there is no room, none is.
func (s *nonceSet) add(nonce string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.currentSince) > formTimeout {
		s.previous = s.current
		s.current = map[string]bool{}
		s.currentSince = time.Now()
	}
	if s.current[nonce] || s.previous[nonce] || len(s.current) >= maxSpent {
		return false
	}
	s.current[nonce] = true
	return true
}
