package interop

import "testing"

const modern, legacy = "2026-07-28", "2025-11-25"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
