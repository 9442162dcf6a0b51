package files

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"path"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
)

// An Image is what a path held: nothing, a file, a link or a tree. The zero Image is nothing.
type Image struct {
	Items  []Item   // sorted by name, so parents come first
	Unkept []string // what Restore cannot bring back, in words for a person
}

// An Item is a file, link or directory of an Image. Its name is to be appended to
// the image's path, so the first is empty and the others start with a slash.
type Item struct {
	Entry
	Data       []byte   // a file's content, or a link's text
	Attributes []string // extended attributes and ACLs as getfattr prints them, such as user.a=0x62
}

// FileImage is the Image of a file that has been read. It lacks the attributes,
// which a write keeps anyway.
func FileImage(info *FileInfo, content []byte) Image {
	item := Item{Entry: Entry{FileInfo: *info}, Data: content}
	item.Size = int64(len(content))
	return Image{Items: []Item{item}}
}

// LinkImage is the Image of a symbolic link that has been read.
func LinkImage(info *FileInfo, target string) Image { return FileImage(info, []byte(target)) }

// Bytes is how much content the image holds.
func (image Image) Bytes() (total int64) {
	for _, item := range image.Items {
		total += int64(len(item.Data))
	}
	return total
}

// Digest covers names, kinds, content, modes and owners. It leaves out times and attributes.
func (image Image) Digest() string {
	var all []string
	for _, item := range image.Items {
		all = append(all, digest.Of([]byte(item.Name), item.Mode, item.UID, item.GID, digest.Sum(item.Data)))
	}
	return digest.Of(all)
}

const imageVersion = 1

// An imageHeader is the first line of an encoded Image. Each item's data follows it, in order.
type imageHeader struct {
	Version int          `json:"version"`
	Items   []storedItem `json:"items"`
	Unkept  []string     `json:"unkept,omitempty"`
}

// A storedItem has names as bytes, since a JSON string would spoil one that is not UTF-8.
type storedItem struct {
	Name       []byte   `json:"name,omitempty"`
	Mode       uint32   `json:"mode"` // st_mode
	UID        uint32   `json:"uid"`
	GID        uint32   `json:"gid"`
	Modified   int64    `json:"modified"`
	Bytes      int      `json:"bytes"`
	Attributes [][]byte `json:"attributes,omitempty"`
}

// Encode returns the image as it is stored.
func (image Image) Encode() []byte {
	header := imageHeader{Version: imageVersion, Unkept: image.Unkept}
	for _, item := range image.Items {
		stored := storedItem{
			Name: []byte(item.Name), Mode: unixMode(item.Mode), UID: item.UID, GID: item.GID,
			Modified: item.ModTime.Unix(), Bytes: len(item.Data),
		}
		for _, attribute := range item.Attributes {
			stored.Attributes = append(stored.Attributes, []byte(attribute))
		}
		header.Items = append(header.Items, stored)
	}
	line, _ := json.Marshal(header) // its types cannot fail
	encoded := make([]byte, 0, int64(len(line)+1)+image.Bytes())
	encoded = append(append(encoded, line...), '\n')
	for _, item := range image.Items {
		encoded = append(encoded, item.Data...)
	}
	return encoded
}

func errBadImage(why string) error {
	return fault.New(fault.InternalError, "the kept copy %s, so nothing was restored from it; "+
		"use the release of xops that made the change", why)
}

// DecodeImage is the reverse of Encode. The image shares encoded's memory.
func DecodeImage(encoded []byte) (Image, error) {
	line, data, _ := bytes.Cut(encoded, []byte("\n"))
	var header imageHeader
	if json.Unmarshal(line, &header) != nil || header.Version != imageVersion {
		return Image{}, errBadImage("has an unknown format")
	}
	image := Image{Unkept: header.Unkept}
	for _, stored := range header.Items {
		if stored.Bytes < 0 || stored.Bytes > len(data) {
			return Image{}, errBadImage("is cut short")
		}
		info := FileInfo{
			Size: int64(stored.Bytes), Mode: fileMode(stored.Mode), UID: stored.UID, GID: stored.GID,
			ModTime: time.Unix(stored.Modified, 0).UTC(),
		}
		item := Item{Entry: Entry{Name: string(stored.Name), FileInfo: info}, Data: data[:stored.Bytes:stored.Bytes]}
		data = data[stored.Bytes:]
		for _, attribute := range stored.Attributes {
			item.Attributes = append(item.Attributes, string(attribute))
		}
		image.Items = append(image.Items, item)
	}
	if len(data) > 0 || !image.isTree() {
		return Image{}, errBadImage("is damaged")
	}
	return image, nil
}

// isTree says that each item lies in a directory that comes before it, so that
// none leads out of the image or through a link.
func (image Image) isTree() bool {
	kinds := map[string]fs.FileMode{}
	for i, item := range image.Items {
		_, repeated := kinds[item.Name]
		isClean := path.IsAbs(item.Name) && item.Name != "/" && path.Clean(item.Name) == item.Name
		isPlaced := i == 0 && item.Name == "" || isClean && kinds[parentName(item.Name)].IsDir()
		if repeated || !isPlaced || !canKeep(item.Mode) {
			return false
		}
		kinds[item.Name] = item.Mode
	}
	return true
}

// parentName is path.Dir for the name of an item.
func parentName(name string) string {
	dir, _ := path.Split(name)
	return dir[:len(dir)-1]
}

func canKeep(mode fs.FileMode) bool { return mode.Type()&^(fs.ModeDir|fs.ModeSymlink) == 0 }
