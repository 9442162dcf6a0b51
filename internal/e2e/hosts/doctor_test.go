//go:build linux

package hosts

import (
	"encoding/json"
	"strings"
)

// doctorAgrees wants `xops doctor` to see what the table says of the server.
func doctorAgrees(c column) behaviour {
	return behaviour{"doctor", func(n *node) {
		out, err := n.gateway.Command("doctor", "--json", "web").Output()
		if err != nil {
			n.t.Errorf("got %v, want no FAIL:\n%s", err, out)
		}
		var report struct {
			Nodes []struct {
				Login, Shell, SFTP, Sudo string
				Fixes                    []string
			}
		}
		check(n.t, json.Unmarshal(out, &report))
		if len(report.Nodes) != 1 {
			n.t.Fatalf("got %s, want one node", out)
		}
		found := report.Nodes[0]
		n.t.Logf("doctor: %+v", found)
		wantEqual(n.t, "login", found.Login, "OK")
		wantEqual(n.t, "shell "+found.Shell+" is usable", usable(found.Shell), commandsFeature.on(c) == works)
		wantEqual(n.t, "SFTP "+found.SFTP+" is usable", usable(found.SFTP), readingFeature.on(c) == works)
		wantEqual(n.t, "sudo "+found.Sudo+" is usable", usable(found.Sudo), sudoFeature.on(c) == works)
	}}
}

// usable reads a cell of doctor's table.
func usable(cell string) bool {
	for _, bad := range []string{"-", "FAIL", "WARN", "none", "unknown"} {
		if strings.HasPrefix(cell, bad) {
			return false
		}
	}
	return cell != ""
}
