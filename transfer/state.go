package transfer

import (
	"net/http"
	"slices"
)

// A State is where a task stands.
type State string

const (
	Ready        State = "ready"        // it waits for its data request
	Transferring State = "transferring" // bytes are moving
	Verifying    State = "verifying"    // all bytes came, with the right digest
	Committing   State = "committing"   // the final rename may have been sent
	Completed    State = "completed"    // an upload is in place
	Streamed     State = "streamed"     // a download's last byte was sent
	Failed       State = "failed"
	Cancelled    State = "cancelled" // by request, disconnect or shutdown
	Expired      State = "expired"   // it did not start in time
	Unknown      State = "unknown"   // the reply to an upload's rename was lost
)

// nextStates is every change of state that a task can make.
var nextStates = map[State][]State{
	Ready:        {Transferring, Expired, Cancelled, Failed},
	Transferring: {Verifying, Cancelled, Failed},
	Verifying:    {Committing, Streamed, Cancelled, Failed},
	Committing:   {Completed, Unknown, Failed},
	Completed:    nil,
	Streamed:     nil,
	Failed:       nil,
	Cancelled:    nil,
	Expired:      nil,
	Unknown:      nil,
}

// Running reports whether bytes are moving or being committed.
func (s State) Running() bool { return s != Ready && !s.final() }

func (s State) final() bool { return len(nextStates[s]) == 0 }

// leadsTo reports whether any changes, or none, take s to later.
func (s State) leadsTo(later State) bool {
	return s == later || slices.ContainsFunc(nextStates[s], func(next State) bool { return next.leadsTo(later) })
}

// A Direction is seen from the client.
type Direction string

const (
	Upload   Direction = "upload"
	Download Direction = "download"
)

// Method is the HTTP method of the data request.
func (d Direction) Method() string {
	if d == Upload {
		return http.MethodPut
	}
	return http.MethodGet
}
