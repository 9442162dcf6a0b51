package transfer

import "xops/store"

// A Report is what an operator is told of one task.
type Report struct {
	Task          Status `json:"task"`
	TemporaryPath string `json:"temporaryPath,omitempty"`
	Finding
	Resolution string `json:"resolution,omitempty"`
	Next       string `json:"next,omitempty"` // the operator's next step
}

// A Finding is what reading the remote file back has shown.
type Finding struct {
	Verified          bool   `json:"verified"`
	DestinationExists bool   `json:"destinationExists"`
	ActualSize        *int64 `json:"actualSize,omitempty"`
	ActualSHA256      string `json:"actualSHA256,omitempty"`
	MatchesExpected   bool   `json:"matchesExpected"`
}

func (r *record) report(finding Finding) Report {
	report := Report{
		Task:       r.status(),
		Finding:    finding,
		Resolution: r.Resolution,
		Next:       r.operatorsNextStep(finding.Verified),
	}
	if r.CleanupPending {
		report.TemporaryPath = r.tempPath()
	}
	return report
}

func (r *record) operatorsNextStep(verified bool) string {
	switch {
	case !r.State.final():
		return "none: the running service has it"
	case r.inDoubt() && r.legacy():
		return "check the file by hand, then --resolve-unknown --reason TEXT"
	case r.inDoubt() && !verified:
		return "--verify, then --resolve-unknown --reason TEXT"
	case r.inDoubt():
		return "--resolve-unknown --reason TEXT"
	case r.CleanupPending && r.legacy():
		return "remove the temporary file by hand, then the record"
	case r.CleanupPending && !r.TempOwned:
		return "inspect the temporary file, then --cleanup --reason TEXT"
	case r.CleanupPending:
		return "--cleanup"
	}
	return ""
}

// List reports on one task, or on all if id is empty, and changes nothing. Beside
// a running service it gives states as recorded, and otherwise as a restart would
// find them. It returns what it could read also beside an error.
func List(dir, id string) ([]Report, error) {
	state := newStateDir(dir)
	servedBefore := store.Held(state.lockPath())
	records, err := state.readOneOrAll(id)
	served := servedBefore || store.Held(state.lockPath()) // a service may have started meanwhile

	reports := make([]Report, len(records))
	for i, r := range records {
		if !served || r.legacy() {
			r.endAfterRestart()
		}
		reports[i] = r.report(Finding{})
	}
	return reports, err
}

func (d stateDir) readOneOrAll(id string) ([]*record, error) {
	if id == "" {
		records, _, err := d.readAll()
		return records, err
	}
	r, err := d.readByID(id)
	if err != nil {
		return nil, err
	}
	return []*record{r}, nil
}
