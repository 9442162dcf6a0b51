package tools

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"xops/internal/base/digest"
	"xops/internal/base/text"
	"xops/policy"
	"xops/sshx/files"
)

const (
	defaultPage = 200
	maxPage     = 1000
	listingLife = 2 * time.Minute
	maxListings = 4
)

type listInput struct {
	pathInput
	Offset int `json:"offset" min:"0"`
	Limit  int `json:"limit" min:"0" doc:"Entries: 200 by default; up to 1000, but clients may cut that."`
}

type listedFile struct {
	Name    string    `json:"name"`
	Escaped bool      `json:"nameEscaped,omitempty"` // it is not UTF-8
	Size    int64     `json:"size"`
	Mode    string    `json:"mode"`
	ModTime time.Time `json:"modTime"`
	IsDir   bool      `json:"isDir"`
}

type listResult struct {
	Files      []listedFile `json:"files"`
	Total      int          `json:"total"`
	NextOffset int          `json:"nextOffset,omitempty"`
	done
}

func listDir(ctx context.Context, r *request, in listInput) (*operation, error) {
	var plan filePlan
	plan, err := r.planFiles(ctx, in.fileNode, fileJob{
		places: []place{{name: in.Path, access: policy.List, follow: true}},
		check:  func(at []files.Location) error { return at[0].Exists() },
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (_ any, err error) {
			l, key := at[0], digest.Of(plan.nodes[0].Digest(), in.Sudo, []byte(at[0].Path))
			if in.Offset == 0 {
				listings.drop(key)
			}
			entries, kept := listings.get(key)
			if !l.IsDir() {
				entries = []files.Entry{{Name: path.Base(l.Path), FileInfo: *l.Info}}
			} else if !kept {
				if entries, err = remote.List(ctx, l); err != nil {
					return nil, err
				}
			}
			limit, least := min(cmp.Or(in.Limit, defaultPage), maxPage), 1
			if limit > defaultPage {
				least = limit // the caller has chosen a long result
			}
			result := fit(limit, least, func(n int) listResult {
				result := page(entries, in.Offset, n)
				result.done = doneAt(l)
				return result
			})
			if !kept && result.NextOffset > 0 {
				listings.add(key, entries)
			}
			return result, nil
		},
	})
	return plan.operation, err
}

func page(entries []files.Entry, offset, limit int) listResult {
	result := listResult{Files: []listedFile{}, Total: len(entries)}
	if entries = entries[min(offset, len(entries)):]; len(entries) > limit {
		entries, result.NextOffset = entries[:limit], offset+limit
	}
	for _, e := range entries {
		file := listedFile{e.Name, !utf8.ValidString(e.Name), e.Size, lsMode(e.Mode), e.ModTime, e.Mode.IsDir()}
		if file.Escaped {
			file.Name = text.Visible(e.Name)
		}
		result.Files = append(result.Files, file)
	}
	return result
}

var lsTypes = map[fs.FileMode]byte{
	0: '-', fs.ModeDir: 'd', fs.ModeSymlink: 'l', fs.ModeNamedPipe: 'p', fs.ModeSocket: 's',
	fs.ModeDevice: 'b', fs.ModeDevice | fs.ModeCharDevice: 'c',
}

// lsMode writes a mode as ls does, which FileMode.String does not.
func lsMode(mode fs.FileMode) string {
	s := []byte(mode.Perm().String())
	s[0] = cmp.Or(lsTypes[mode.Type()], '?')
	for i, bit := range []fs.FileMode{fs.ModeSetuid, fs.ModeSetgid, fs.ModeSticky} {
		if x := &s[3*i+3]; mode&bit != 0 && *x == 'x' {
			*x = "sst"[i]
		} else if mode&bit != 0 {
			*x = "SST"[i]
		}
	}
	return string(s)
}

// listings keeps directories that are being paged through. SFTP cannot start in
// the middle of one, so each page would otherwise cost as much as all of them.
var listings keptListings

type keptListings struct {
	mu   sync.Mutex
	kept []listing // oldest first
}

type listing struct {
	key     string
	entries []files.Entry
	expires time.Time
}

func (k *keptListings) get(key string) ([]files.Entry, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if i := slices.IndexFunc(k.kept, func(l listing) bool { return l.key == key }); i >= 0 {
		return k.kept[i].entries, true
	}
	return nil, false
}

// drop forgets one listing, and all that have expired.
func (k *keptListings) drop(key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.kept = slices.DeleteFunc(k.kept, func(l listing) bool { return l.key == key || time.Now().After(l.expires) })
}

func (k *keptListings) add(key string, entries []files.Entry) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.kept = append(k.kept, listing{key, entries, time.Now().Add(listingLife)})
	k.kept = slices.Delete(k.kept, 0, max(len(k.kept)-maxListings, 0))
	time.AfterFunc(listingLife, func() { k.drop("") })
}
