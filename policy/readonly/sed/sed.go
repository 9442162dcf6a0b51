package sed

import (
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/cursor"
)

// A Script is what is known of an accepted script.
type Script struct {
	// Reshapes says that it may print other than whole, unchanged lines.
	Reshapes bool
}

var (
	separators = lazy.Compile(`^[ \t\n;]*`)
	comment    = lazy.Compile(`^#[^\n\\]*(\n|$)`)
	commandEnd = lazy.Compile(`^[ \t]*([;\n}]|$)`)

	lineAddress  = lazy.Compile(`^([0-9]+(~[0-9]+)?|[+~][0-9]+|\$)`)
	addressFlags = lazy.Compile(`^[IM]*`)
	comma        = lazy.Compile(`^[ \t]*,[ \t]*`)
	negation     = lazy.Compile(`^[ \t]*(![ \t]*)?`)

	// selecting commands print whole lines, or leave them out. The hold space only changes their order.
	selecting = lazy.Compile(`^([qQ]([ \t]*[0-9]+)?|[=dDgGhHnNpPxzF])`)
	// BSD sed takes the rest of the line for the label, and so runs less than is checked here.
	labelled = lazy.Compile(`^(:[ \t]*\w+|[btT][ \t]*\w*)`)
	listing  = lazy.Compile(`^l([ \t]*[0-9]+)?`)
	// addedText is a, i or c on one line. Without ; } and \ no sed finds a command in the text, or after it.
	addedText = lazy.Compile(`^[aic][ \t]*\\?[ \t]*[^\s;}\\][^\n;}\\]*(\n|$)`)

	substituteFlags = lazy.Compile(`^[gpiImM0-9]*`)
)

type parser struct {
	cursor.Cursor
	script Script
	// lengthFromLastW is the length of Rest at the script's last w or W. Without one, Rest is never as long.
	lengthFromLastW int
}

// Check accepts a script that can neither write, run a program nor read
// another file. Several -e scripts are to be joined with newlines.
func Check(script string) (Script, error) {
	if err := cursor.CheckBytes(script); err != nil {
		return Script{}, err
	}
	p := parser{Cursor: cursor.Cursor{Rest: script}, lengthFromLastW: len(script) - strings.LastIndexAny(script, "wW")}
	p.Skip(separators)
	for p.Rest != "" {
		if err := p.command(); err != nil {
			return Script{}, err
		}
		p.Skip(separators)
	}
	return p.script, nil
}

// command reads one command with its addresses. Braces count as commands: sed itself rejects those that do not pair.
func (p *parser) command() error {
	if p.Skip(comment) {
		return nil
	}
	if err := p.addresses(); err != nil {
		return err
	}
	p.Skip(negation)
	if p.Take("{") {
		return nil
	}
	if p.Skip(addedText) {
		p.script.Reshapes = true
		return nil
	}
	if err := p.action(); err != nil {
		return err
	}
	if !p.Sees(commandEnd) {
		return p.Refuse("follows a command, and is not a flag that only prints")
	}
	return nil
}

func (p *parser) action() error {
	if p.Take("}") || p.Skip(selecting) || p.Skip(labelled) {
		return nil
	}
	p.script.Reshapes = true
	switch {
	case p.Skip(listing):
		return nil
	case p.Take("s"):
		return p.substitute()
	case p.Take("y"):
		return p.translate()
	}
	return p.Refuse("is not a command that only prints")
}

func (p *parser) addresses() error {
	if err := p.address(); err != nil {
		return err
	}
	if p.Skip(comma) {
		return p.address()
	}
	return nil
}

// address reads an address, if one comes next.
func (p *parser) address() error {
	if !p.At("/") && !p.Take(`\`) {
		p.Skip(lineAddress)
		return nil
	}
	delimiter, err := p.delimiter()
	if err != nil {
		return err
	}
	if err := p.expression(delimiter); err != nil {
		return err
	}
	p.Skip(addressFlags)
	return nil
}

func (p *parser) substitute() error {
	delimiter, err := p.delimiter()
	if err != nil {
		return err
	}
	if err := p.expression(delimiter); err != nil {
		return err
	}
	if err := p.text(delimiter, ""); err != nil {
		return err
	}
	p.Skip(substituteFlags)
	return nil
}

func (p *parser) translate() error {
	delimiter, err := p.delimiter()
	if err != nil {
		return err
	}
	// BusyBox looks for bracket expressions here too.
	if err := p.text(delimiter, "["); err != nil {
		return err
	}
	return p.text(delimiter, "[")
}
