package files

import (
	"slices"

	"xops/internal/base/digest"
)

// SampleOf is [Files.Sample] for a located file whose content has just been read,
// and asks the node nothing. Fetch then takes no other version of the file.
func SampleOf(l Location, content []byte) Source {
	source := Source{Path: l.Path, Size: l.Info.Size, ModTime: l.Info.ModTime}
	if int64(len(content)) >= source.Size {
		n := min(source.Size, endBytes)
		source.Ends = digest.Sum(slices.Concat(content[:n], content[source.Size-n:source.Size]))
	}
	return source
}
