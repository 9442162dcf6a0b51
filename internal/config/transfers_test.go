package config

import (
	"strings"
	"testing"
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
