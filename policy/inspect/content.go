package inspect

// SearchedFile returns the one file that q may show lines of, or "". What the
// account cannot reach may be a file to root.
func (q Question) SearchedFile(root Root) string {
	if q.Kind == kindSearch && (root.File || root.Missing) {
		return root.Path
	}
	return ""
}

// ContentScript is the sh text that goes before the Script of a question with a
// SearchedFile. It prints that file, if it is small, and then end.
func ContentScript(name, nonce string) (text, end string) {
	var s script
	s.set("name", name)
	s.set("nonce", nonce)
	s.include("content.sh")
	return s.String(), "\x1e" + nonce
}
