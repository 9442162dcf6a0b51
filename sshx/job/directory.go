package job

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/order"
	"xops/store"
)

const (
	idBytes      = 8
	privateFile  = 0o600
	recordSuffix = ".jsonl"

	// An ended job is kept this long, unless all of them take more of the disk than that.
	keepEnded     = 7 * 24 * time.Hour
	maxEndedBytes = 1 << 30
	// A file that belongs to no record is left this long, since a call may wait
	// for an hour before its read gets one.
	keepStray = 2 * time.Hour
)

// A directory holds the jobs of all processes:
//
//	open/ID.jsonl   the record of a job that has not ended, locked by its follower
//	open/ID.*       its marks, and the view of its output so far
//	ended/ID.jsonl  the record of one that has, which never changes
//	spools/ID.jsonl the open record of one that has, until its spools are gone
//	output/ID/N     the output of run N, if it is long
type directory string

func (d directory) path(parts ...string) string {
	return filepath.Join(string(d), filepath.Join(parts...))
}

func (d directory) openRecord(id string) string  { return d.path("open", id+recordSuffix) }
func (d directory) endedRecord(id string) string { return d.path("ended", id+recordSuffix) }
func (d directory) outputs(id string) string     { return d.path("output", id) }

func (d directory) outputFile(id string, index int) string {
	return filepath.Join(d.outputs(id), strconv.Itoa(index))
}

func isID(id string) bool { return len(id) == 2*idBytes && strings.Trim(id, "0123456789abcdef") == "" }

// ids lists the records in "open" or "ended". A missing directory has none.
func (d directory) ids(state string) (ids []string, err error) {
	entries, err := os.ReadDir(d.path(state))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		id, isRecord := strings.CutSuffix(entry.Name(), recordSuffix)
		if isRecord && isID(id) && entry.Type().IsRegular() {
			ids = append(ids, id)
		}
	}
	return ids, err
}

func (d directory) hasEnded(id string) bool { return exists(d.endedRecord(id)) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// read returns a job's record. An ended one is written before the open one is
// removed, so in this order a job that is just ending is not missed.
func (d directory) read(id string) (record, error) {
	r, err := readRecord(id, d.openRecord(id))
	if errors.Is(err, fs.ErrNotExist) {
		return readRecord(id, d.endedRecord(id))
	}
	if err == nil {
		d.addView(&r)
	}
	return r, err
}

func readRecord(id, path string) (record, error) {
	lines, err := store.ReadJournal(path)
	if err != nil {
		return record{}, err
	}
	r, err := parseRecord(id, lines)
	return r, unreadable(path, err)
}

func unreadable(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the job record %s cannot be read, and is left as it is: %w", path, err)
}

// endedHeaders returns those of the ended jobs that can be read, oldest first.
func (d directory) endedHeaders() (headers []header, err error) {
	ids, err := d.ids("ended")
	for _, id := range ids {
		h, readErr := readHeader(d.endedRecord(id))
		switch {
		case readErr == nil && h.ID == id:
			headers = append(headers, h)
		case !errors.Is(readErr, fs.ErrNotExist):
			err = errors.Join(err, unreadable(d.endedRecord(id), readErr))
		}
	}
	order.Sort(headers, func(a, b header) int { return a.Began.Compare(b.Began) })
	return headers, err
}

func readHeader(path string) (header, error) {
	first, err := store.ReadFirstLine(path)
	if err != nil {
		return header{}, err
	}
	return parseHeader(first)
}

// prune removes the ended jobs that are too old, and others until those that are
// left fit into limit beside the running ones, which are given by their IDs. One
// of those may have just ended, and then counts as the newest.
func (d directory) prune(limit int, running []string) {
	headers, _ := d.endedHeaders() // what cannot be read is left
	var bytes int64
	var left, justEnded []header
	for _, h := range headers {
		switch {
		case time.Since(h.Ended) > keepEnded:
			d.removeEnded(h.ID)
			continue
		case slices.Contains(running, h.ID):
			justEnded = append(justEnded, h)
		default:
			left = append(left, h)
		}
		bytes += h.DiskBytes
	}
	left = append(left, justEnded...)
	room := limit - (len(running) - len(justEnded))
	for len(left) > 1 && (len(left) > room || bytes > maxEndedBytes) {
		index := oldestOfMost(left, func(h header) Owner { return h.Owner })
		d.removeEnded(left[index].ID)
		bytes -= left[index].DiskBytes
		left = slices.Delete(left, index, index+1)
	}
}

// oldestOfMost picks the job that gives way: the first of the owner who has
// most, so that none pushes out another's results.
func oldestOfMost[J any](jobs []J, ownerOf func(J) Owner) (oldest int) {
	count := map[Owner]int{}
	most := 0
	for index, j := range slices.Backward(jobs) {
		owner := ownerOf(j)
		count[owner]++
		if count[owner] >= most {
			oldest, most = index, count[owner]
		}
	}
	return oldest
}

func (d directory) removeEnded(id string) {
	os.Remove(d.endedRecord(id))
	os.RemoveAll(d.outputs(id))
}

// removeStrays removes what a crash has left of jobs that have no record.
func (d directory) removeStrays() {
	for _, part := range []string{"open", "ended", "output"} {
		entries, _ := os.ReadDir(d.path(part))
		for _, entry := range entries {
			id, _, _ := strings.Cut(entry.Name(), ".")
			if !isID(id) || exists(d.openRecord(id)) || part != "open" && d.hasEnded(id) {
				continue
			}
			if isOlder(d.path(part, entry.Name()), keepStray) {
				os.RemoveAll(d.path(part, entry.Name()))
			}
		}
	}
}

func isOlder(path string, age time.Duration) bool {
	info, err := os.Lstat(path)
	return err == nil && time.Since(info.ModTime()) > age
}
