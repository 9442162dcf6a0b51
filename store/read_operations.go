package store

import (
	"bytes"
	"errors"
	"hash/maphash"
)

// entriesAtOnce is how many entries go from the decoding goroutine to the visitor at a time.
const entriesAtOnce = 128

// An operationLine is an entry, and whether it is the last of its operation.
type operationLine struct {
	entry  Entry
	isLast bool
}

// ReadOperations is [Log.Read] for a reader that gathers the lines of each
// operation. It says which line is an operation's last, so that only those under
// way need be held. Operations whose ID does not start with idPrefix are left out.
func (l Log) ReadOperations(idPrefix string, visit func(e Entry, isLast bool) error) (skipped []error, err error) {
	view, err := l.open()
	if err != nil {
		return nil, err
	}
	defer view.close()

	// Decoding is half of the work, so it runs ahead on another core.
	decoded := make(chan []operationLine, 2)
	unwanted := make(chan struct{})
	var readErr error
	go func() {
		defer close(decoded)
		readErr = view.decodeOperations(idPrefix, decoded, unwanted)
	}()

	for batch := range decoded {
		for i := 0; i < len(batch) && err == nil; i++ {
			err = visit(batch[i].entry, batch[i].isLast)
			if err != nil {
				close(unwanted)
			}
		}
	}
	if err != nil {
		return view.unusable, err
	}
	return view.unusable, readErr
}

// decodeOperations sends the chosen lines, until they end or unwanted is closed.
func (v *logView) decodeOperations(idPrefix string, decoded chan<- []operationLine, unwanted <-chan struct{}) error {
	isLast, firstErr := v.findLastLines()
	decoder := newDecoder()
	batch := make([]operationLine, 0, entriesAtOnce)
	n := 0
	err := v.scan(func(line []byte) error {
		n++
		id := operationID(line)
		switch {
		case n > len(isLast):
			return errStopScan // it was written after we began
		case id != nil && !bytes.HasPrefix(id, []byte(idPrefix)):
			return nil
		}
		entry, err := decoder.decode(line)
		if err != nil {
			return err
		}
		batch = append(batch, operationLine{entry: entry, isLast: isLast[n-1]})
		if len(batch) < entriesAtOnce {
			return nil
		}
		select {
		case decoded <- batch:
			batch = make([]operationLine, 0, entriesAtOnce)
			return nil
		case <-unwanted:
			return errStopScan
		}
	})
	decoded <- batch
	if errors.Is(err, errStopScan) {
		return firstErr
	}
	return err
}

// findLastLines is a quick pass that says of each line whether it is the last
// of its operation. After an error, it covers the lines before it.
func (v *logView) findLastLines() (isLast []bool, err error) {
	seed := maphash.MakeSeed()
	lastByID := map[uint64]int{}
	total := 0
	err = v.scan(func(line []byte) error {
		lastByID[maphash.Bytes(seed, operationID(line))] = total
		total++
		return nil
	})
	isLast = make([]bool, total)
	for _, index := range lastByID {
		isLast[index] = true
	}
	return isLast, err
}

// operationID finds the ID without decoding the line. No text of a caller's comes before it.
func operationID(line []byte) []byte {
	_, rest, found := bytes.Cut(line, []byte(`,"op_id":"`))
	if !found {
		return nil
	}
	id, _, _ := bytes.Cut(rest, []byte(`"`))
	return id
}
