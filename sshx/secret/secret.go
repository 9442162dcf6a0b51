// Package secret fetches passwords and passphrases from where operators keep them.
package secret

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"xops/internal/base/fault"
	"xops/internal/base/localfile"
)

const (
	MaxBytes     = 64 << 10
	storeTimeout = 10 * time.Second
)

// A Store is where secrets are kept: a helper, pass, env or directory.
type Store struct {
	Name, Type, Command string
	Args                []string
	Prefix, Path        string
	Timeout, CacheTTL   time.Duration `json:"-"`

	cache sync.Map           // item to cachedSecret
	reads singleflight.Group // so that a fleet starts one helper, not one a node
}

type cachedSecret struct {
	value   []byte
	expires time.Time
}

// A Secret names an item of a store.
type Secret struct {
	Store *Store
	Item  string
}

// Check reports whether the store can be reached, without reading an item.
func (s *Store) Check() (err error) {
	switch s.Type {
	case "helper", "pass":
		_, err = exec.LookPath(cmp.Or(s.Command, "pass"))
	case "directory":
		_, err = os.ReadDir(s.Path)
	}
	return err
}

// Read fetches the secret, which the caller must not change. Its error never holds what the store printed.
func (s *Secret) Read(ctx context.Context) ([]byte, error) {
	if hit, ok := s.Store.cache.Load(s.Item); ok && time.Now().Before(hit.(cachedSecret).expires) {
		return hit.(cachedSecret).value, nil
	}
	var got singleflight.Result
	select {
	case got = <-s.Store.reads.DoChan(s.Item, func() (any, error) { return s.load() }):
	case <-ctx.Done():
		got.Err = ctx.Err()
	}
	if got.Err != nil {
		return nil, fault.New(fault.CredentialUnavailable, "item %q of store %s cannot be read: %w; an operator should run `xops doctor`", s.Item, s.Store.Name, got.Err)
	}
	return got.Val.([]byte), nil
}

// load is shared, so no one caller's deadline ends it.
func (s *Secret) load() ([]byte, error) {
	timeout := cmp.Or(s.Store.Timeout, storeTimeout)
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, fmt.Errorf("no answer within %s", timeout))
	defer cancel()
	got := cachedSecret{expires: time.Now().Add(s.Store.CacheTTL)}
	err := s.fetch(ctx, &got)
	if err == nil && (len(got.value) == 0 || len(got.value) > MaxBytes) {
		err = errors.New("it is unset, empty or over 64 KiB")
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if s.Store.CacheTTL > 0 {
		s.Store.cache.Store(s.Item, got)
	}
	return got.value, nil
}

func (s *Secret) fetch(ctx context.Context, got *cachedSecret) (err error) {
	switch store := s.Store; store.Type {
	case "env":
		got.value = []byte(os.Getenv(store.Prefix + s.Item))
		return nil
	case "directory":
		if !filepath.IsLocal(s.Item) {
			return errors.New("the name leads out of the directory")
		}
		got.value, err = localfile.Read(filepath.Join(store.Path, s.Item), MaxBytes)
	case "pass":
		got.value, err = runStore(ctx, nil, cmp.Or(store.Command, "pass"), "show", cmp.Or(store.Prefix, "xops")+"/"+store.Name+"/"+s.Item)
	default:
		return s.askHelper(ctx, got)
	}
	// A password cannot hold a line end, and pass keeps notes below it.
	got.value, _, _ = bytes.Cut(bytes.TrimPrefix(got.value, []byte("\ufeff")), []byte("\n"))
	got.value = bytes.TrimSuffix(got.value, []byte("\r"))
	return err
}

func (s *Secret) askHelper(ctx context.Context, got *cachedSecret) error {
	question, _ := json.Marshal(struct {
		Version int    `json:"protocolVersion"`
		Store   string `json:"storeID"`
		Item    string `json:"itemID"`
	}{1, s.Store.Name, s.Item})
	out, err := runStore(ctx, question, s.Store.Command, append(slices.Clone(s.Store.Args), "get")...)
	var answer struct {
		Secret    []byte
		ExpiresAt time.Time
		Code      string
	}
	switch malformed := json.Unmarshal(out, &answer); {
	case slices.Contains([]string{"not-found", "locked", "unavailable", "denied", "read-only"}, answer.Code):
		return fmt.Errorf("the helper says %s", answer.Code)
	case err != nil:
		return err
	case malformed != nil || answer.Code != "":
		return errors.New("the helper's answer is not JSON with a base64 secret")
	case answer.ExpiresAt.IsZero():
	case answer.ExpiresAt.Before(time.Now()):
		return errors.New("it has expired")
	case answer.ExpiresAt.Before(got.expires):
		got.expires = answer.ExpiresAt
	}
	got.value = answer.Secret
	return nil
}

func runStore(ctx context.Context, input []byte, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.WaitDelay = bytes.NewReader(input), time.Second
	detach(cmd)
	cmd.Env = append(os.Environ(), "PASSWORD_STORE_GPG_OPTS="+os.Getenv("PASSWORD_STORE_GPG_OPTS")+" --pinentry-mode=error")
	out := &boundedBuffer{}
	cmd.Stdout = out
	err := cmd.Run()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil // it succeeded, and left an agent running
	}
	return out.data, err
}

type boundedBuffer struct{ data []byte }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > 2*MaxBytes {
		return 0, errors.New("the output is too long")
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
