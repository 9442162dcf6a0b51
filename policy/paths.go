package policy

// Access is what a file tool does to a path.
type Access int

const (
	Read     Access = iota // one file's content
	List                   // names and metadata
	ReadTree               // the content of everything below
	Write                  // create or replace one file or directory
	Remove                 // remove or move away, with everything below
)

// RatePath rates an access by the riskiest of paths.
func (r *Rules) RatePath(access Access, paths ...string) Rating {
	return rated(Moderate, "not proven safe")
}

// Secret reports whether path names a secret or protected file.
func (r *Rules) Secret(path string) bool { return true }
