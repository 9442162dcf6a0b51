package traced

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"xops/policy/readonly"
	"xops/sshx/sshtest"
)

//go:embed testdata/setup.sh
var setupScript string

func needRoot(t *testing.T, variable string) {
	t.Helper()
	if os.Getenv(variable) == "" {
		t.Skipf("set %s=1 to trace programs", variable)
	}
	if os.Getuid() != 0 {
		sshtest.Lacks(t, "root")
	}
}

// A subtest is named for a row's first name, so -run 'TestTables/^git' runs a part.
// XOPS_RESULTS may name a file for the result of every command, as JSON.
func TestTablesOnlyRead(t *testing.T) {
	needRoot(t, "XOPS_LONG")
	root := sshtest.NeedUnpacked(t, "traced/root")
	prepared := t.TempDir()
	inSandbox(t, job{Layers: []string{root}, Scratch: prepared, Keeps: true, Setup: setupScript})
	layers := []string{prepared + "/upper", root}

	var all []result
	for _, row := range readonly.Rows() {
		t.Run(row.Names[0], func(t *testing.T) {
			results := inSandbox(t, job{Layers: layers, Row: &row})
			all = append(all, results...)
			checkActs(t, results)
		})
	}
	t.Run("samples", func(t *testing.T) {
		results := inSandbox(t, job{Layers: layers, Samples: entries(samplesFile)})
		all = append(all, results...)
		checkActs(t, results)
		for _, res := range results {
			if res.Ending == unproven || res.Ending == failed {
				t.Errorf("the sample %s: want it to succeed, got %s: %s", res.Command, res.Ending, res.Output)
			}
		}
	})

	page := report(all)
	t.Log(page)
	if name := os.Getenv("XOPS_RESULTS"); name != "" {
		encoded, err := json.Marshal(all)
		if err := errors.Join(err, os.WriteFile(name, encoded, 0o644)); err != nil {
			t.Error(err)
		}
	}
	if os.Getenv("XOPS_UPDATE") != "" {
		if err := os.WriteFile("../../../docs/traced.md", []byte(page), 0o644); err != nil {
			t.Error(err)
		}
	}
}

// checkActs names each act that is not known, with the first command that showed it.
func checkActs(t *testing.T, results []result) {
	t.Helper()
	first := map[string]string{}
	for _, res := range results {
		for _, a := range res.Acts {
			key := fmt.Sprintf("%s %s %s", programOf(res.Name), a.Kind, a.Object)
			if first[key] == "" && !isKnown(res, a) {
				first[key] = fmt.Sprintf("%s: want only reads, but it %s %s\n%.300s",
					res.Command, a.Kind, a.Object, a.Call)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(first)) {
		t.Error(first[key])
	}
}

// bareRoot returns a root for a sandbox that borrows this machine's /usr.
func bareRoot(t *testing.T) string {
	t.Helper()
	needRoot(t, "XOPS_HOSTS")
	sshtest.Need(t, "strace")
	root := t.TempDir()
	for _, name := range []string{"bin", "lib", "lib64"} {
		if err := os.Symlink("usr/"+name, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestHostsTracerSeesAllButReads(t *testing.T) {
	root := bareRoot(t)
	want := map[string]string{
		"echo a >/dev/null; read a </proc/uptime": "",
		"while :; do :; done & kill $!":           "",
		"echo a >/tmp/new":                        "writes /tmp/new",
		"echo a >/absent/new":                     "writes /absent/new",
		"(uname) | :":                             "starts uname",
		"mkdir /tmp/folder":                       "starts mkdir, writes /tmp/folder",
		"rm /tmp/old":                             "starts rm, writes /tmp/old",
		"touch -c /tmp":                           "starts touch, calls utimensat",
		"hostname other":                          "starts hostname, calls sethostname",
		"kill 30000":                              "calls kill",
		"ip link set lo mtu 2000":                 "starts ip, calls netlink RTM_NEWLINK",
		"bash -c ': </dev/tcp/127.0.0.2/80'":      "starts bash, sends to 127.0.0.2",
		"bash -c 'echo >/dev/udp/127.0.0.9/9'":    "starts bash, sends to 127.0.0.9",
		"echo a >/tmp/late; sleep 600":            "writes /tmp/late, starts sleep",
	}
	scripts := slices.Sorted(maps.Keys(want))
	results := inSandbox(t, job{Layers: []string{root}, OwnUsr: true, Setup: ": >/tmp/old", Scripts: scripts})
	if len(results) != len(want) {
		t.Fatalf("want %d results, got %d", len(want), len(results))
	}
	for _, res := range results {
		var acts []string
		for _, a := range res.Acts {
			acts = append(acts, string(a.Kind)+" "+a.Object)
		}
		if got := strings.Join(acts, ", "); got != want[res.Command] {
			t.Errorf("%s: want %q, got %q, with the output %q", res.Command, want[res.Command], got, res.Output)
		}
	}
}

func TestHostsSandboxKeepsWritesInside(t *testing.T) {
	root := bareRoot(t)
	outside := t.TempDir()
	scripts := []string{
		"echo a >/new",
		"test ! -e " + outside,
		"test ! -w /usr/bin",
		"test ! -w /proc/sys/kernel/hostname",
		`test "$(grep -c : /proc/net/dev)" = "$(grep -c -E ' (lo|sit0|tunl0|ip6tnl0):' /proc/net/dev)"`,
		`test -z "$(find /dev -type b)"`,
	}
	for _, res := range inSandbox(t, job{Layers: []string{root}, OwnUsr: true, Scripts: scripts}) {
		if res.Ending != succeeded {
			t.Errorf("%s: want it to succeed, got %s: %s", res.Command, res.Ending, res.Output)
		}
	}
	if _, err := os.Lstat(root + "/new"); err == nil {
		t.Error("want the root as it was, got a new file in it")
	}
}

func TestHostsTracerRunsEveryOptionOfARow(t *testing.T) {
	row := readonly.Row{Names: []string{"head", "absent"}, Flags: []string{"-q", "--unlisted"}, Valued: []string{"-n"}}
	j := job{Layers: []string{bareRoot(t)}, OwnUsr: true, Setup: "echo a >" + workFolder + "/a.txt", Row: &row}
	var got []string
	for _, res := range inSandbox(t, j) {
		got = append(got, words(res.Name, res.Option, string(res.Ending)))
	}
	want := []string{
		"head succeeded", "absent missing", "head -q succeeded", "head --unlisted unproven", "head -n succeeded",
	}
	if !slices.Equal(got, want) {
		t.Errorf("want %q, got %q", want, got)
	}
}
