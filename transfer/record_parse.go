package transfer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"xops/internal/base/text"
	"xops/policy/gate"
	"xops/store"
)

// recordOpening is how every record of the current version starts.
var recordOpening = fmt.Appendf(nil, `{"version":%d,`, recordVersion)

// errIncomplete is a record cut short in its first line. Nobody was told of its task.
var errIncomplete = errors.New("the record was never completed")

// parseRecord reads the record of any known version that is stored under id.
func parseRecord(id string, data []byte) (*record, error) {
	if cutInFirstLine(data) {
		return nil, errIncomplete
	}
	if !bytes.HasPrefix(data, recordOpening) {
		return parseLegacy(id, data)
	}
	lines := store.Lines(data)
	r := new(record)
	err := decodeLine(lines[0], r)
	if err == nil {
		err = r.check(id)
	}
	if err != nil {
		return nil, fmt.Errorf("line 1: %w", err)
	}
	for i, line := range lines[1:] {
		if err := r.readProgress(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+2, err)
		}
	}
	return r, nil
}

func cutInFirstLine(data []byte) bool {
	// Some file systems show the part that a crash lost as zeros.
	written := bytes.TrimRight(data, "\x00")
	if bytes.Contains(written, []byte("\n")) {
		return false
	}
	return bytes.HasPrefix(written, recordOpening) || bytes.HasPrefix(recordOpening, written)
}

// readProgress replaces the record's progress with that of a later line.
func (r *record) readProgress(line []byte) error {
	before := r.State
	r.progress = progress{}
	if err := decodeLine(line, &r.progress); err != nil {
		return err
	}
	if err := r.check(r.ID); err != nil {
		return err
	}
	if !before.leadsTo(r.State) {
		return fmt.Errorf("a task cannot go from %s to %s", before, r.State)
	}
	return nil
}

func decodeLine[T record | progress](line []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if decoder.InputOffset() != int64(len(line)) {
		return errors.New("text follows the object")
	}
	return nil
}

// parseLegacy reads versions 1 and 2, and refuses any that it does not know.
func parseLegacy(id string, data []byte) (*record, error) {
	var head struct{ Version int }
	if err := json.NewDecoder(bytes.NewReader(data)).Decode(&head); err != nil {
		return nil, err
	}
	if head.Version != 1 && head.Version != 2 {
		return nil, fmt.Errorf("this xops cannot read it as a version %d record", head.Version)
	}
	r := new(record)
	if err := json.Unmarshal(data, r); err != nil {
		return nil, err
	}
	// Whatever it says, it is bound to no configuration. The tool is for audit lines.
	r.Admission = gate.Admission{Tool: gate.ToolPrefix + "prepare_" + string(r.Spec.Direction)}
	return r, r.check(id)
}

// check refuses values that no release has written.
func (r *record) check(id string) error {
	_, stateIsKnown := nextStates[r.State]
	switch {
	case r.ID != id:
		return errors.New("its id is not its file's name")
	case !stateIsKnown:
		return fmt.Errorf("%q is not a state", text.Clip(string(r.State), 40))
	case r.Spec.Direction != Upload && r.Spec.Direction != Download:
		return errors.New("its direction is invalid")
	case !path.IsAbs(r.Spec.RemotePath):
		return errors.New("its path is invalid")
	case !isHex(r.Spec.TargetID, sha256Bytes):
		return errors.New("its target is invalid")
	case r.Spec.Size < 0 || r.Spec.Size > MaxSize || r.Bytes < 0:
		return errors.New("its size is invalid")
	case r.StatusExpiresAt.IsZero():
		return errors.New("its times are invalid")
	}
	return nil
}
