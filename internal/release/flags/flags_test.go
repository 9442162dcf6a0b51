package flags

import (
	"os"
	"strings"
	"testing"
)

func TestTheImageIsBuiltAsAReleaseIs(t *testing.T) {
	dockerfile, err := os.ReadFile("../../../docs/deploy/Dockerfile")
	if err != nil {
		t.Fatal(err)
	}
	for _, flag := range Build {
		if !strings.Contains(string(dockerfile), " "+flag+" ") {
			t.Errorf("the Dockerfile lacks %s", flag)
		}
	}
}
