package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"xops/sshx/sshtest"
)

const (
	inOwnNetwork = "XOPS_BENCH_NETWORK" // set for the process that runs the parts

	packetBytes  = 65 << 10 // the most that a device hands over, with its header
	packetsAhead = 10_000   // far more than any window, so that the wire drops nothing by itself
)

// enterOwnNetwork runs the benchmark again in a new network namespace, and
// exits as that does. So no device or route of the machine is touched.
func enterOwnNetwork() {
	if os.Getenv(inOwnNetwork) != "" {
		ip("link set lo up")
		return
	}
	runtime.LockOSThread()                               // whose end sends the signal below
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the child gets it too, and cleans up
	again := exec.Command("/proc/self/exe", os.Args[1:]...)
	again.Env = append(os.Environ(), inOwnNetwork+"=1")
	again.Stdout = os.Stdout
	again.Stderr = os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM}
	err := again.Start()
	insist(err == nil, "the benchmark makes network namespaces, and so must run as root: %v", err)
	again.Wait()
	os.Exit(again.ProcessState.ExitCode())
}

func ip(args string) { output(exec.Command("ip", strings.Fields(args)...), "") }

// A wire carries IP packets between the benchmark's network namespace and a far
// one, late by half a round trip each way. Unlike a relay of streams, it leaves
// slow start, socket buffers and recovery from loss to the kernel's TCP.
type wire struct {
	lab     *lab
	far     *os.File // the namespace
	address string   // of the far end
}

var wires atomic.Int64

// wire loses that share of the packets in each direction, at random.
func (l *lab) wire(loss float64) *wire {
	n := wires.Add(1)
	name := fmt.Sprint("wire", n)
	nearAddress := fmt.Sprintf("10.0.%d.1", n)
	w := &wire{lab: l, address: fmt.Sprintf("10.0.%d.2", n)}
	// Without loss, packets pass in batches, as they do to a network card. One
	// by one they would take more CPU time than all the rest.
	batched := loss == 0

	near := plug(name, nearAddress, w.address, batched)
	var far *os.File
	var made sync.WaitGroup
	made.Go(func() {
		runtime.LockOSThread() // for good: the thread ends with this goroutine
		check(unix.Unshare(unix.CLONE_NEWNET))
		w.far = must(os.Open("/proc/thread-self/ns/net"))
		ip("link set lo up")
		far = plug(name, w.address, nearAddress, batched)
	})
	made.Wait()

	go carry(near, far, loss)
	go carry(far, near, loss)
	l.undo = append(l.undo, func() {
		near.Close()
		far.Close()
		w.far.Close()
	})
	return w
}

// plug makes a TUN device in the thread's namespace, with a route to its peer.
func plug(name, address, peer string, batched bool) *os.File {
	fd := must(unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0))
	request := must(unix.NewIfreq(name))
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	check(unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	if batched {
		check(unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM|unix.TUN_F_TSO4))
	}
	ip(fmt.Sprintf("address add %s dev %s", address, name))
	ip(fmt.Sprintf("link set %s txqueuelen %d up", name, packetsAhead))
	ip(fmt.Sprintf("route add %s dev %s congctl cubic", peer, name))
	return os.NewFile(uintptr(fd), name)
}

type packet struct {
	data []byte
	due  time.Time
}

var packetBuffers = sync.Pool{New: func() any { return new([packetBytes]byte) }}

// carry is one direction of a wire. It ends when from is closed.
func carry(from, to *os.File, loss float64) {
	onTheWay := make(chan packet, packetsAhead)
	defer close(onTheWay)
	go deliver(onTheWay, to)
	for {
		buffer := packetBuffers.Get().(*[packetBytes]byte)
		n, err := from.Read(buffer[:])
		if err != nil {
			return
		}
		data := buffer[:n]
		if n < packetBytes/8 { // so that small packets do not each hold a buffer
			data = append([]byte(nil), data...)
			packetBuffers.Put(buffer)
		}
		if rand.Float64() >= loss {
			onTheWay <- packet{data: data, due: time.Now().Add(roundTrip / 2)}
		}
	}
}

func deliver(onTheWay <-chan packet, to *os.File) {
	for p := range onTheWay {
		time.Sleep(time.Until(p.due))
		to.Write(p.data) // it fails only once the wire is closed
		if cap(p.data) == packetBytes {
			packetBuffers.Put((*[packetBytes]byte)(p.data[:packetBytes]))
		}
	}
}

// sshd starts a server at the far end, on its loopback and on the wire.
func (w *wire) sshd() *sshtest.Host {
	enter := []string{"nsenter", fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), w.far.Fd())}
	h := must(sshtest.StartOpenSSH(w.lab.folder(), enter, "ListenAddress "+w.address))
	w.lab.undo = append(w.lab.undo, h.Close)
	return h
}

// route is to a new server at the far end.
func (w *wire) route() route { return w.across(w.lab.route(w.sshd(), nil)) }

// routeByJump is to a new server next to a jump host at the far end.
func (w *wire) routeByJump() route { return w.across(w.lab.route(w.sshd(), w.sshd())) }

// across sends a route's first hop, which is its last entry, over the wire.
func (w *wire) across(r route) route {
	readdress := func(config string) string {
		const loopback = "127.0.0.1"
		at := strings.LastIndex(config, loopback)
		return config[:at] + w.address + config[at+len(loopback):]
	}
	r.nodes = readdress(r.nodes)
	check(os.WriteFile(r.sshConfig, []byte(readdress(string(must(os.ReadFile(r.sshConfig))))), 0o600))
	return r
}
