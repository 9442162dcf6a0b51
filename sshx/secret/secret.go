package secret

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"xops/internal/base/fault"
	"xops/internal/base/localfile"
)

// MaxBytes bounds a secret, a key and a certificate.
const MaxBytes = 64 << 10

const defaultTimeout = 10 * time.Second

// The values of Store.Type.
const (
	TypeHelper    = "helper"
	TypePass      = "pass"
	TypeEnv       = "env"
	TypeDirectory = "directory"
)

// A Store is where secrets are kept. Its JSON form is part of a node's digest,
// so the names and order of its fields are fixed.
type Store struct {
	Name     string
	Type     string
	Command  string
	Args     []string
	Prefix   string
	Path     string
	Timeout  time.Duration `json:"-"`
	CacheTTL time.Duration `json:"-"`

	cache  sync.Map           // item to fetched
	reads  singleflight.Group // so that a fleet starts one helper, not one a node
	onRead atomic.Pointer[func(value []byte)]
}

// OnRead has tell called with each secret that the store gives, before it is used.
func (s *Store) OnRead(tell func(value []byte)) { s.onRead.Store(&tell) }

// A Secret names an item of a store.
type Secret struct {
	Store *Store
	Item  string
}

type fetched struct {
	value   []byte
	expires time.Time // zero if the store names no end
}

// Check reports whether the store can be reached, without reading an item.
func (s *Store) Check() error {
	var err error
	switch s.Type {
	case TypeHelper, TypePass:
		_, err = exec.LookPath(s.program())
	case TypeDirectory:
		_, err = os.ReadDir(s.Path)
	}
	return err
}

// Read fetches the secret, which the caller must not change.
func (s *Secret) Read(ctx context.Context) ([]byte, error) {
	if stored, ok := s.Store.cache.Load(s.Item); ok {
		cached := stored.(fetched)
		if time.Now().Before(cached.expires) {
			return cached.value, nil
		}
	}
	shared := s.Store.reads.DoChan(s.Item, func() (any, error) { return s.load() })
	select {
	case result := <-shared:
		if result.Err != nil {
			return nil, s.errUnreadable(result.Err)
		}
		return result.Val.([]byte), nil
	case <-ctx.Done():
		return nil, s.errUnreadable(ctx.Err())
	}
}

func (s *Secret) errUnreadable(cause error) error {
	return fault.New(fault.CredentialUnavailable,
		"item %q of store %s cannot be read: %w; an operator must mend that, and can check with `xops doctor`",
		s.Item, s.Store.Name, cause)
}

// load is shared, so no one caller's deadline ends it.
func (s *Secret) load() ([]byte, error) {
	timeout := cmp.Or(s.Store.Timeout, defaultTimeout)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	cacheUntil := time.Now().Add(s.Store.CacheTTL)

	got, err := s.fetch(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("no answer within %s", timeout)
	case err != nil:
		return nil, err
	case len(got.value) == 0 || len(got.value) > MaxBytes:
		return nil, errors.New("it is unset, empty or over 64 KiB")
	}

	if tell := s.Store.onRead.Load(); tell != nil {
		(*tell)(got.value)
	}
	if s.Store.CacheTTL > 0 {
		if got.expires.IsZero() || cacheUntil.Before(got.expires) {
			got.expires = cacheUntil
		}
		s.Store.cache.Store(s.Item, got)
	}
	return got.value, nil
}

func (s *Secret) fetch(ctx context.Context) (fetched, error) {
	switch s.Store.Type {
	case TypeEnv:
		return fetched{value: []byte(os.Getenv(s.Store.Prefix + s.Item))}, nil
	case TypeDirectory:
		return s.readFile()
	case TypePass:
		return s.askPass(ctx)
	case TypeHelper:
		return s.askHelper(ctx)
	}
	return fetched{}, fmt.Errorf("a store of type %q cannot be read", s.Store.Type)
}

func (s *Secret) readFile() (fetched, error) {
	if !filepath.IsLocal(s.Item) {
		return fetched{}, errors.New("the name leads out of the directory")
	}
	content, err := localfile.Read(filepath.Join(s.Store.Path, s.Item), MaxBytes)
	return fetched{value: firstLine(content)}, err
}

// firstLine is the secret of a file: a password cannot hold a line end, and
// pass keeps notes below it.
func firstLine(content []byte) []byte {
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	line, _, _ := bytes.Cut(content, []byte("\n"))
	return bytes.TrimSuffix(line, []byte("\r"))
}
