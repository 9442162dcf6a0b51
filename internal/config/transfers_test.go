package config

import (
	"strings"
	"testing"
	"time"
)

func TestTransferLimitsOutOfRange(t *testing.T) {
	for key, values := range map[string]string{
		"max_file_bytes": "0 1125899906842625", "max_active_transfers": "-1 1025", "max_transfers_per_target": "0 5",
		"max_ready_transfers": "0 4097", "max_transfer_records": "0 65537", "transfer_start_window": "0s", "stream_idle_timeout": "-1s",
		"transfer_timeout": "0s 2562047h", "commit_timeout": "0s", "transfer_retention": "2h5m30s",
	} {
		for value := range strings.FieldsSeq(values) {
			_, err := Parse(t.TempDir()+"/config.yaml", []byte("mcp:\n  "+key+": "+value), Flags{})
			if err == nil || !strings.Contains(err.Error(), ":2: mcp."+key+":") {
				t.Errorf("%s: %s gave %v", key, value, err)
			}
		}
	}
}

func TestADefaultFollowsTheKeyThatBoundsIt(t *testing.T) {
	if got := mustParse(t, "mcp: {max_active_transfers: 1}").Transfers.MaxPerTarget; got != 1 {
		t.Errorf("max_transfers_per_target is %d, want 1", got)
	}
	if got := mustParse(t, "mcp: {max_transfer_records: 10, max_ready_transfers: }").Transfers.MaxReady; got != 10 {
		t.Errorf("max_ready_transfers is %d, want 10", got)
	}
	for _, key := range []string{"transfer_timeout", "transfer_start_window", "commit_timeout"} {
		if got := mustParse(t, "mcp: {"+key+": 48h}").Transfers.Retention; got <= 72*time.Hour {
			t.Errorf("with a %s of 48h, transfer_retention is %v, want a day more", key, got)
		}
	}
	mustParse(t, "mcp: {max_requests: 1}")
	if _, err := parse(t, "mcp: {max_active_transfers: 1, max_transfers_per_target: 2}", Flags{}); err == nil {
		t.Error("a value from the file was lowered, want an error")
	}
}
