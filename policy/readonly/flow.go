package readonly

// An output says what a program prints of the files and the input that it
// reads. It decides what the gateway must see first, for masks to hold.
type output int

const (
	unstated output = iota // counts as recodes, and as a source of secrets of its own
	facts                  // nothing of them, and nothing that could be a secret: wc, ls, df
	whole                  // all, as it is: cat
	lines                  // some whole lines: grep, tail, sort
	cuts                   // pieces, as they are: cut, grep -o
	recodes                // text in which a mask cannot follow a secret: base64, rev, tr
)

// A treatment is what the gateway does with content before a program reads it.
type treatment int

const (
	pass     treatment = iota // nothing; it is not sent
	learn                     // its secrets are masked wherever they come out
	withhold                  // if it holds a secret, the check fails
)

// ofFiles is the treatment of the files that such a program names. A few lines
// of a private key no longer show what they are, and even a whole file can hold
// a secret that only its name, or another place in it, gives away.
func (o output) ofFiles() treatment {
	switch o {
	case facts:
		return pass
	case whole, lines, cuts:
		return learn
	}
	return withhold
}

// ofInput is the treatment of what is piped into such a program.
func (o output) ofInput() treatment {
	switch o {
	case facts, whole, lines:
		return pass
	case cuts:
		return learn
	}
	return withhold
}

// A flow is how secrets may pass through a command.
type flow struct {
	needs          treatment // for what is piped into it
	mayHoldSecrets bool      // in its output
	onlyInput      bool      // its output is all made from its input
}

// beside is the flow of two commands that share their input and output.
func (f flow) beside(other flow) flow {
	return flow{needs: max(f.needs, other.needs), mayHoldSecrets: f.mayHoldSecrets || other.mayHoldSecrets}
}

// flowOf is the flow of a program with this output and these uses.
func flowOf(o output, uses []Use) flow {
	result := flow{needs: o.ofInput(), mayHoldSecrets: o != facts, onlyInput: o != unstated}
	for _, use := range uses {
		switch use.Reach {
		case Names, NamesBelow, Number:
		case Text, Identifier, Anything:
			// A computed word may have been read from anywhere.
			result.mayHoldSecrets = true
			result.onlyInput = false
		default:
			result.onlyInput = false
		}
	}
	return result
}
