package files

import (
	"archive/tar"
	"bufio"
	"context"
	"io"
	"strings"
	"time"
)

// This file has tar read the files of a large tree. Over SFTP each maxOpen of them
// would take two round trips.

// maxArchiveEnd is far more than the zeros with which tar fills its last record.
const maxArchiveEnd = 64 << 10

// readPacked returns the content of items below root, by name. It leaves out what
// tar did not give, which then has to be read over SFTP.
func (b *Batch) readPacked(ctx context.Context, root string, items []Item) map[string][]byte {
	asked := map[string]Entry{} // by the name that tar gets
	var names []byte
	for _, item := range items {
		if name := "." + item.Name; item.Mode.IsRegular() && fitsLine(name) {
			asked[name] = item.Entry
			names = append(names, name+"\x00"...)
		}
	}
	if len(asked) <= maxOpen {
		return nil
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	h := b.begin(ctx, helperJob{name: "pack", dir: root})
	if h == nil {
		return nil
	}
	defer h.close()
	go func() {
		h.input.Write(names)
		h.endInput()
	}()
	output := watchedReader{from: h.channel, silence: time.AfterFunc(shellTimeout, giveUp)}
	defer output.silence.Stop()
	var contents map[string][]byte
	err := untilDone(ctx, func() error {
		contents = unpackAsListed(bufio.NewReader(output), asked)
		return nil
	})
	if err != nil {
		return nil
	}
	return contents
}

// A watchedReader puts off a timer for as long as bytes come.
type watchedReader struct {
	from    io.Reader
	silence *time.Timer
}

func (w watchedReader) Read(p []byte) (int, error) {
	w.silence.Reset(shellTimeout)
	return w.from.Read(p)
}

// unpackAsListed reads what the helper prints, and uses up asked. It returns nil
// unless each file is as SFTP listed it, and tar has ended well: a file that shrank
// while it was read is filled up with zeros, and only that end tells.
func unpackAsListed(output io.Reader, asked map[string]Entry) map[string][]byte {
	contents := map[string][]byte{}
	archive := tar.NewReader(output)
	for {
		header, err := archive.Next()
		if err == io.EOF {
			break
		}
		if err != nil {
			return nil
		}
		listed, isAsked := asked[header.Name]
		delete(asked, header.Name)
		if isAsked && header.Typeflag == tar.TypeLink { // a second name of a file, without its content
			continue
		}
		if !isAsked || !isAsListed(header, listed) {
			return nil
		}
		content := make([]byte, listed.Size)
		if _, err := io.ReadFull(archive, content); err != nil {
			return nil
		}
		contents[listed.Name] = content
	}
	rest, err := lastWord(output, maxArchiveEnd)
	if err != nil || strings.TrimLeft(rest, "\x00") != "done\n" {
		return nil
	}
	return contents
}

func isAsListed(header *tar.Header, listed Entry) bool {
	return header.Typeflag == tar.TypeReg &&
		header.Size == listed.Size &&
		header.FileInfo().Mode() == listed.Mode &&
		int64(header.Uid) == int64(listed.UID) &&
		int64(header.Gid) == int64(listed.GID) &&
		header.ModTime.Unix() == listed.ModTime.Unix()
}
