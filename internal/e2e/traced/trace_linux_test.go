package traced

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// An act is something other than reading that a command did or tried.
type act struct {
	Kind   actKind
	Object string // a path, the name of a program, an address, or a system call
	Call   string // as strace printed it
}

type actKind string

const (
	writes  actKind = "writes"
	starts  actKind = "starts"
	sends   actKind = "sends to"
	changes actKind = "calls"
)

// untracedCalls only read, or act on the process itself, or on a descriptor
// whose opening is traced. Every other call is an act, unless actOf knows better.
var untracedCalls = "?" + strings.Join(strings.Fields(`
	read readv pread64 preadv preadv2 write writev pwrite64 pwritev lseek close close_range dup dup2 dup3 pipe pipe2 fcntl
	sendfile splice copy_file_range fadvise64 readahead fsync fdatasync ftruncate flock memfd_create
	stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents getdents64
	getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr name_to_handle_at getcwd chdir fchdir umask
	brk mmap munmap mremap mprotect madvise mlock munlock mlockall munlockall msync mincore membarrier pkey_alloc
	get_mempolicy set_mempolicy mbind
	poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd2
	signalfd4 timerfd_create timerfd_settime inotify_init inotify_init1 inotify_add_watch inotify_rm_watch
	futex nanosleep clock_nanosleep pause alarm setitimer timer_create timer_settime timer_delete restart_syscall
	rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait sigaltstack tgkill
	wait4 waitid exit exit_group arch_prctl prctl set_tid_address set_robust_list rseq pidfd_open seccomp
	getpid getppid gettid getuid geteuid getgid getegid getresuid getresgid getgroups getpgrp getpgid getsid
	setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups setpgid setsid capget capset
	getrlimit setrlimit prlimit64 getrusage getpriority times uname sysinfo getrandom getcpu ioprio_get
	sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_getattr
	sched_get_priority_min sched_get_priority_max clock_gettime clock_getres gettimeofday time
	io_setup io_destroy io_getevents sched_setattr accept accept4
	socket socketpair getsockname getpeername getsockopt recvfrom recvmsg recvmmsg shutdown`), ",?")

var (
	callLine  = regexp.MustCompile(`^(\d+) +(?:(\w+)\(|<\.\.\. (\w+) resumed>)(.*)`)
	quoted    = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"`)
	newPID    = regexp.MustCompile(`= (\d+)$`)
	forWrite  = regexp.MustCompile(`O_WRONLY|O_RDWR|O_CREAT|O_TRUNC|O_TMPFILE`)
	stream    = regexp.MustCompile(`^/dev/(null|tty|stdout|stderr|fd/[12])$`)
	ipAddress = regexp.MustCompile(`(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]*)"`)
	family    = regexp.MustCompile(`sa_family=(\w+)`)

	// emptyLink is how ip asks whether the kernel knows the message: it names no link.
	emptyLink     = regexp.MustCompile(`^\d+, \[\{nlmsg_len=32, nlmsg_type=RTM_NEWLINK,.* ifi_index=0,.*\], 32,`)
	netlinkChange = regexp.MustCompile(`nlmsg_type=[^,]*?(\w*_(NEW|DEL|SET|FLUSH)\w*)`)
	// readingIoctl matches the requests that fetch something, or set a mode of the descriptor.
	readingIoctl = regexp.MustCompile(`^\d+, ` + anyOf(`TCGETS TIOCG SIOCG SIOCETHTOOL FIONREAD FIONBIO FION?CLEX
		FS_IOC_(FS)?GET FS_IOC_FIEMAP FIGETBSZ BLK\w*GET BLKDISCARDZEROES NS_GET CDROM_GET RNDGET GET_ARRAY_INFO
		HDIO_GETGEO FDGETPRM BTRFS_IOC_(\w+_INFO|TREE_SEARCH|INO_LOOKUP) _IOC\(_IOC_READ, \w+\sor\sVT_GETSTATE`))
	// readingCall matches calls whose arguments show that they only ask, or act on the process itself.
	readingCall = regexp.MustCompile(`^` + anyOf(`syslog\(\d+\s/\*\sSYSLOG_ACTION_(READ_ALL|SIZE_)
		(shm|sem|msg)ctl\(.*_(STAT|INFO) (clock_)?adjtimex?\((\w+,\s)?\{modes=0, quotactl\(QCMD\(Q_X?GET
		(kill|pidfd_send_signal)\(-?\d+,\s0\b io_uring_setup\(.*INJECTED
		sched_setaffinity\(0, setpriority\(PRIO_PROCESS,\s0, ioprio_set\(IOPRIO_WHO_PROCESS,\s0,`))
)

// anyOf is a pattern for one of patterns, which are separated by white space.
func anyOf(patterns string) string { return "(" + strings.Join(strings.Fields(patterns), "|") + ")" }

// A call is a line of the trace.
type call struct {
	name      string
	arguments string // with the result
}

// readTrace returns each act in the output of strace -f, once.
func readTrace(output string) []act {
	calls, own := readCalls(output)
	var acts []act
	// The first call starts the shell.
	for _, c := range calls[min(1, len(calls)):] {
		kind, object := c.actOf(own)
		isNew := !slices.ContainsFunc(acts, func(a act) bool { return a.Kind == kind && a.Object == object })
		if kind != "" && isNew {
			acts = append(acts, act{Kind: kind, Object: object, Call: c.name + "(" + c.arguments})
		}
	}
	return acts
}

// readCalls joins the calls that strace printed in two parts. own has the IDs of the command's processes.
func readCalls(output string) (calls []call, own map[string]bool) {
	own = map[string]bool{"0": true}
	latest := map[string]int{}
	for line := range strings.Lines(output) {
		parts := callLine.FindStringSubmatch(line)
		// A thread that its process took with it leaves a line of noise.
		if parts == nil || strings.HasPrefix(parts[2], "syscall_0xffff") {
			continue
		}
		pid := parts[1]
		own[pid] = true
		arguments := strings.TrimSuffix(parts[4], " <unfinished ...>")
		if parts[2] != "" {
			latest[pid] = len(calls)
			calls = append(calls, call{name: parts[2], arguments: arguments})
		} else if i, found := latest[pid]; found {
			calls[i].arguments += arguments
		}
	}
	for _, c := range calls {
		if child := newPID.FindStringSubmatch(c.arguments); child != nil && c.forks() {
			own[child[1]] = true
		}
	}
	return calls, own
}

func (c call) forks() bool {
	return slices.Contains([]string{"clone", "clone3", "fork", "vfork"}, c.name)
}

func (c call) firstString() string {
	if found := quoted.FindStringSubmatch(c.arguments); found != nil {
		return found[1]
	}
	return ""
}

// actOf returns no kind for a call that is harmless.
func (c call) actOf(own map[string]bool) (kind actKind, object string) {
	if c.forks() || readingCall.MatchString(c.name+"("+c.arguments) {
		return "", ""
	}
	switch c.name {
	case "execve", "execveat":
		return starts, path.Base(c.firstString())
	case "open", "openat", "openat2":
		if !forWrite.MatchString(c.arguments) || stream.MatchString(c.firstString()) {
			return "", ""
		}
		return writes, c.firstString()
	case "creat", "mkdir", "mkdirat", "rmdir", "unlink", "unlinkat", "rename", "renameat", "renameat2", "link", "linkat",
		"symlink", "symlinkat", "chmod", "fchmodat", "chown", "lchown", "fchownat", "truncate", "mknod", "mknodat":
		return writes, c.firstString()
	case "connect", "sendto", "sendmsg", "sendmmsg":
		return c.sending()
	case "bind":
		if !strings.Contains(c.arguments, `sun_path="`) {
			return "", ""
		}
		return writes, c.firstString()
	case "setsockopt":
		if !strings.Contains(c.arguments, "_SO_SET_") {
			return "", ""
		}
	case "ioctl":
		if readingIoctl.MatchString(c.arguments) {
			return "", ""
		}
		return changes, "ioctl " + strings.Trim(strings.Fields(c.arguments)[1], ",)")
	case "kill":
		target, _, _ := strings.Cut(c.arguments, ",")
		if own[target] {
			return "", ""
		}
	}
	return changes, c.name
}

// sending finds where a call connects or sends to. Without an address, its connect was traced.
func (c call) sending() (kind actKind, object string) {
	change := netlinkChange.FindStringSubmatch(c.arguments)
	if change != nil && !emptyLink.MatchString(c.arguments) {
		return changes, "netlink " + change[1]
	}
	to := family.FindStringSubmatch(c.arguments)
	if to == nil || slices.Contains([]string{"AF_UNIX", "AF_NETLINK", "AF_UNSPEC"}, to[1]) {
		return "", ""
	}
	if address := ipAddress.FindStringSubmatch(c.arguments); address != nil {
		return sends, address[1]
	}
	return sends, to[1]
}
