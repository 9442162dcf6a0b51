package gate

import (
	"io"
	"log"
	"os"
	"testing"

	"xops/policy/readonly"
	"xops/sshx/job"
)

func TestAPanicWhileCheckingAReadFailsTheCheck(t *testing.T) {
	log.SetOutput(io.Discard)
	defer log.SetOutput(os.Stderr)
	var noJudge readonly.Judge
	o := &outlet{reader: readonly.NewReader("nonce", noJudge, io.Discard)}
	o.check([]byte("\x1enonces\n\x1enoncepc/etc/hosts\n"))
	if err := o.close(job.End{}); err != errCheckFault {
		t.Errorf("got %v, want %v", err, errCheckFault)
	}
}
