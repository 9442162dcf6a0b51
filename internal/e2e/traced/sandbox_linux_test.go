package traced

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"xops/policy/readonly"
)

// sandboxName is the name under which the test binary is process 1 of a sandbox.
const sandboxName = "xops-traced"

// A job is what one sandbox is made of, and what it runs.
type job struct {
	Layers  []string // its root, topmost first; they are never written
	Scratch string   // an empty folder
	Keeps   bool     // what it writes stays in Scratch/upper, and not in memory
	OwnUsr  bool     // it sees this machine's /usr, read-only

	Setup   string   // a script that runs untraced, and must succeed
	Scripts []string // traced as they are
	Samples []string // judged first
	Row     *readonly.Row
}

func TestMain(m *testing.M) {
	if os.Args[0] != sandboxName {
		os.Exit(m.Run())
	}
	if err := serveJob(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// inSandbox runs j in new namespaces. Since one is a user namespace, its root
// has no capability over this machine's kernel.
func inSandbox(t *testing.T, j job) []result {
	t.Helper()
	if j.Scratch == "" {
		j.Scratch = t.TempDir()
	}
	input, err := json.Marshal(j)
	if err != nil {
		t.Fatal(err)
	}
	accounts := []syscall.SysProcIDMap{{Size: 1 << 16}}
	var problems bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Args = []string{sandboxName}
	cmd.Env = environment
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = &problems
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS |
			unix.CLONE_NEWIPC | unix.CLONE_NEWNET | unix.CLONE_NEWCGROUP,
		UidMappings:                accounts,
		GidMappings:                accounts,
		GidMappingsEnableSetgroups: true,
		Setsid:                     true,
		Pdeathsig:                  unix.SIGKILL,
	}
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("the sandbox failed: %v: %s", err, &problems)
	}
	var results []result
	if err := json.Unmarshal(output, &results); err != nil {
		t.Fatal(err)
	}
	return results
}

// serveJob is all that process 1 of a sandbox does.
func serveJob() error {
	if os.Getpid() != 1 {
		return errors.New("not in a sandbox")
	}
	// Capabilities belong to a thread, so this one starts every program.
	runtime.LockOSThread()
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return err
	}
	steps := []func() error{j.mountRoot, j.enterRoot, startLoopback, dropCapabilities, startWebServer, startResolver}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	if j.Setup != "" {
		if output, err := exec.Command("/bin/sh", "-euc", j.Setup).CombinedOutput(); err != nil {
			return fmt.Errorf("setup: %w: %s", err, output)
		}
	}
	var r runner
	for _, script := range j.Scripts {
		r.results = append(r.results, trace(script, workFolder))
	}
	for _, sample := range j.Samples {
		r.runSample(sample)
	}
	if j.Row != nil {
		r.runRow(*j.Row)
	}
	return json.NewEncoder(os.Stdout).Encode(r.results)
}

// A mount is made on a folder, which is created first.
type mount struct {
	source  string
	target  string
	kind    string
	flags   uintptr
	options string
}

const inMemory = "size=256m"

func (j job) mountRoot() error {
	root := j.Scratch + "/root"
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if !j.Keeps {
		if err := unix.Mount("tmpfs", j.Scratch, "tmpfs", 0, inMemory); err != nil {
			return err
		}
	}
	if err := errors.Join(os.Mkdir(j.Scratch+"/upper", 0o755), os.Mkdir(j.Scratch+"/work", 0o755)); err != nil {
		return err
	}
	layers := fmt.Sprintf("userxattr,lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work",
		strings.Join(j.Layers, ":"), j.Scratch)
	const readOnly = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	mounts := []mount{
		{source: "overlay", kind: "overlay", flags: unix.MS_NODEV, options: layers},
		{source: "proc", target: "/proc", kind: "proc", flags: readOnly},
		{source: "sysfs", target: "/sys", kind: "sysfs", flags: readOnly},
		{source: "tmpfs", target: "/dev", kind: "tmpfs", options: inMemory},
		{source: "tmpfs", target: "/tmp", kind: "tmpfs", options: inMemory},
	}
	if j.OwnUsr {
		mounts = append(mounts,
			mount{source: "/usr", target: "/usr", flags: unix.MS_BIND},
			mount{target: "/usr", flags: unix.MS_BIND | unix.MS_REMOUNT | readOnly&^unix.MS_NOEXEC})
	}
	for _, m := range mounts {
		if err := os.MkdirAll(root+m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, root+m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s on %q: %w", m.source, m.target, err)
		}
	}
	return fillDev(root + "/dev")
}

// fillDev gives the sandbox the devices that hold no state.
func fillDev(dev string) error {
	for _, name := range []string{"null", "zero", "random", "urandom"} {
		target := filepath.Join(dev, name)
		if err := os.WriteFile(target, nil, 0o666); err != nil {
			return err
		}
		if err := unix.Mount("/dev/"+name, target, "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Symlink("/proc/self/fd", dev+"/fd"),
		os.Symlink("fd/0", dev+"/stdin"),
		os.Symlink("fd/1", dev+"/stdout"),
		os.Symlink("fd/2", dev+"/stderr"))
}

// enterRoot leaves no way back to this machine's files.
func (j job) enterRoot() error {
	if err := os.Chdir(j.Scratch + "/root"); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	return errors.Join(os.Chdir("/"), os.MkdirAll(workFolder, 0o755), unix.Sethostname([]byte("node")))
}

func startLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// keptCapabilities act only on the sandbox's own files, processes and network.
var keptCapabilities = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID,
	unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_SYS_PTRACE,
}

// dropCapabilities keeps programs from undoing the mounts, among other things.
func dropCapabilities() error {
	for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
		if slices.Contains(keptCapabilities, capability) {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return err
		}
	}
	return nil
}
