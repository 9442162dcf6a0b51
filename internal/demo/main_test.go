package main

import (
	"strings"
	"testing"
)

func TestDemo(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, false); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{"approval_required", "[the demo approves]", `"output":"made it\n"`, `"state":"completed"`, `"content":"Hello from XOps.\n"`, "blocked", "head: "} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%s is missing from:\n%s", want, &out)
		}
	}
	if strings.Contains(out.String(), "Bearer") {
		t.Errorf("a credential was printed:\n%s", &out)
	}
}
