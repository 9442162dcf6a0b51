package job

import (
	"encoding/json"

	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/internal/base/text"
	"xops/sshx/command"
)

var errWorkCutOff = fault.Unknown("XOps stopped before this work had ended, so part of it may be done; look at the nodes before repeating it")

// runWork waits for the work until the job is no longer watched.
func (j *Job) runWork(work Work) {
	j.update(0, func(run *Run) { run.Status = Running })
	ended := make(chan End, 1)
	go func() { // outlasts the job only if the process is about to end
		ended <- orFault(func() End { return workEnd(work.Do(j.mayRun)) })
	}()
	select {
	case end := <-ended:
		j.publish(0, end, true)
	case <-j.watching.Done():
		j.publish(0, unknownEnd(errWorkCutOff), false)
	}
}

func workEnd(result any, err error) End {
	var value []byte
	if err == nil {
		value, err = text.JSON(result)
	}
	switch {
	case fault.EffectOf(err) == fault.UnknownEffect:
		return unknownEnd(err)
	case err != nil:
		return End{Result: command.Result{Err: err}}
	}
	return End{Value: value}
}

// workSucceeded reads the status in the result of a Work.
func workSucceeded(value json.RawMessage) bool {
	var result struct {
		Status Status `json:"status"`
	}
	return json.Unmarshal(value, &result) == nil && result.Status == Success
}

func (w Work) encodedProgress() json.RawMessage {
	if w.Progress == nil {
		return nil
	}
	defer func() {
		if value := recover(); value != nil {
			panics.Recovered("the progress of a job", value)
		}
	}()
	progress, _ := text.JSON(w.Progress()) // what cannot be encoded is not shown
	return progress
}
