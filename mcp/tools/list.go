package tools

import (
	"cmp"
	"io/fs"
	"time"
	"unicode/utf8"

	"xops/internal/base/text"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
	"xops/sshx/files"
)

const (
	defaultListEntries = 200
	maxListEntries     = 1000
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
	pathResult
}

func planList(r tool.Request, in listInput) (gate.Operation, error) {
	effect := func(account gate.Account) gate.Effect { return gate.ListDir{Account: account, Path: in.Path} }
	return fileOperation(r, in.accountInput, effect, func(done gate.Done) listResult {
		limit := min(cmp.Or(in.Limit, defaultListEntries), maxListEntries)
		least := 1
		if limit > defaultListEntries {
			least = limit // the caller has chosen a long result
		}
		return fit(least, limit, func(n int) listResult {
			result := listPage(done.Listing, in.Offset, n)
			result.pathResult = resultAt(done)
			return result
		})
	})
}

func listPage(entries []files.Entry, offset, limit int) listResult {
	result := listResult{Files: []listedFile{}, Total: len(entries)}
	rest := entries[min(offset, len(entries)):]
	if len(rest) > limit {
		rest = rest[:limit]
		result.NextOffset = offset + limit
	}
	for _, entry := range rest {
		file := listedFile{Name: entry.Name, Size: entry.Size, Mode: lsMode(entry.Mode), ModTime: entry.ModTime, IsDir: entry.Mode.IsDir()}
		if !utf8.ValidString(entry.Name) {
			file.Name = text.Visible(entry.Name)
			file.Escaped = true
		}
		result.Files = append(result.Files, file)
	}
	return result
}

var lsTypes = map[fs.FileMode]byte{
	0:                                 '-',
	fs.ModeDir:                        'd',
	fs.ModeSymlink:                    'l',
	fs.ModeNamedPipe:                  'p',
	fs.ModeSocket:                     's',
	fs.ModeDevice:                     'b',
	fs.ModeDevice | fs.ModeCharDevice: 'c',
}

// lsSpecialBits take the place of an x, in lower case where the x is set.
var lsSpecialBits = []struct {
	bit             fs.FileMode
	column          int
	withX, withoutX byte
}{
	{fs.ModeSetuid, 3, 's', 'S'},
	{fs.ModeSetgid, 6, 's', 'S'},
	{fs.ModeSticky, 9, 't', 'T'},
}

// lsMode writes a mode as ls does, which FileMode.String does not.
func lsMode(mode fs.FileMode) string {
	letters := []byte(mode.Perm().String())
	letters[0] = cmp.Or(lsTypes[mode.Type()], '?')
	for _, special := range lsSpecialBits {
		switch {
		case mode&special.bit == 0:
		case letters[special.column] == 'x':
			letters[special.column] = special.withX
		default:
			letters[special.column] = special.withoutX
		}
	}
	return string(letters)
}
