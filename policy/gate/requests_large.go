package gate

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"xops/internal/base/text"
	"xops/store"
)

// The summary of a large request is a kept file. Its record has an abridged one,
// for lists, and a version of its own, which no release may take for the whole.
const (
	largeRequestVersion = 2
	// maxInlineBytes keeps records quick to read, as each call that asks reads them all.
	maxInlineBytes = 16 << 10

	abridgedText  = 512
	abridgedItems = 8
)

// A keptSummary is the content of that file. With the ID, no two requests share one.
type keptSummary struct {
	ID string `json:"id"`
	Summary
}

// create writes the record of a new request. The lock is held.
func (s *Requests) create(r Request) error {
	whole, err := text.JSON(keptSummary{ID: r.ID, Summary: r.Summary})
	if err != nil {
		return err
	}
	if len(whole) > maxInlineBytes {
		sums, err := s.kept.Put(whole)
		if err != nil {
			return err
		}
		r.Version = largeRequestVersion
		r.Kept = sums[0]
		r.Summary = r.abridged()
	}
	return s.records.Create(r.ID, r)
}

func (s Summary) abridged() Summary {
	s.Facts = nil
	if len(strings.Join(s.Nodes, `","`)) > maxInlineBytes {
		s.Nodes = abridge(s.Nodes)
	}
	s.Accounts = abridge(s.Accounts)
	s.Paths = abridge(s.Paths)
	for _, field := range []*string{&s.Command, &s.Interpreter, &s.Reason, &s.Does, &s.Unproven} {
		*field = text.Clip(*field, abridgedText)
	}
	return s
}

func abridge(list []string) (first []string) {
	for _, item := range list[:min(len(list), abridgedItems)] {
		first = append(first, text.Clip(item, abridgedText))
	}
	return first
}

// hasCommand reports whether a request is for this text, as far as its record tells.
func (r Request) hasCommand(command string) bool {
	return r.Command == command || r.Kept != "" && r.Command == text.Clip(command, abridgedText)
}

// whole returns a request with all of its summary.
func (s *Requests) whole(r Request) (Request, error) {
	if r.Version != largeRequestVersion {
		return r, nil
	}
	var kept keptSummary
	content, err := s.kept.Get(r.Kept)
	if err == nil {
		err = json.Unmarshal(content, &kept)
	}
	if err != nil {
		return Request{}, fmt.Errorf("request %s cannot be shown, and so not settled: %w", r.ID, err)
	}
	r.Summary = kept.Summary
	return r, nil
}

// remove deletes requests for good. The lock is held.
func (s *Requests) remove(requests ...Request) (err error) {
	var ids []string
	for _, r := range requests {
		ids = append(ids, r.ID)
	}
	if err := s.records.Remove(ids...); err != nil {
		return err
	}
	for _, r := range requests {
		if r.Kept != "" {
			os.Remove(filepath.Join(s.kept.Dir, filepath.Base(r.Kept))) // or else the next sweep does
		}
	}
	return nil
}

// sweep removes the expired requests and returns the others. The lock is held.
func (s *Requests) sweep() (live []Request, err error) {
	all, unreadable, err := s.all() // one that cannot be read stays as it is
	if err != nil {
		return nil, err
	}
	var expired []Request
	for _, r := range all {
		if r.expired() {
			expired = append(expired, r)
		} else {
			live = append(live, r)
		}
	}
	_, err = s.kept.Sweep(store.Bounds{InUse: func(sum string) bool {
		return unreadable != nil || slices.ContainsFunc(live, func(r Request) bool { return r.Kept == sum })
	}})
	return live, errors.Join(err, s.remove(expired...))
}
