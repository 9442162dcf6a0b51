package shell

// ParseScript reads text into a tree. Its error is an *Error.
func ParseScript(text string) (List, error) {
	return nil, &Error{Span: Span{End: len(text)}, Problem: "it cannot be parsed"}
}

// String renders l, quoted afresh, so that every POSIX shell and zsh read it as this tree.
func (l List) String() string { panic("not implemented") }

// String renders c with its redirections.
func (c *Command) String() string { panic("not implemented") }

// String renders w as one word, fit for an argument and for the value of an assignment.
func (w Word) String() string { panic("not implemented") }

// String renders r.
func (r Redirect) String() string { panic("not implemented") }
