package keyed

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTheSameKeyWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Mutex[string]
		unlockA, _ := m.Lock(t.Context(), "a")
		unlockB, err := m.Lock(t.Context(), "b")
		if err != nil {
			t.Fatalf("locking another key: %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := m.Lock(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("locking a held key: got %v, want to wait until the deadline", err)
		}
		unlockA()
		unlockA()
		unlockB()
		if len(m.locks) != 0 {
			t.Errorf("%d keys are remembered after the last unlock, want none", len(m.locks))
		}
	})
}
