//go:build linux

package campaign

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"time"

	"xops/internal/e2e"
)

// A service is one transport of the gateway, through all its restarts.
type service struct {
	gateway *e2e.Gateway
	stdio   bool

	gate sync.RWMutex // held while there is no process
	now  *life
}

// A life is one process.
type life struct {
	*e2e.Server
	web  *http.Client
	over context.Context // so that nothing is sent to a port that it has given up
	end  context.CancelFunc
}

func (s *service) current() *life {
	s.gate.RLock()
	defer s.gate.RUnlock()
	return s.now
}

func (s *service) start() (err error) {
	l := &life{web: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}}}
	if s.stdio {
		l.Server, err = s.gateway.Stdio()
	} else {
		l.Server, err = s.gateway.HTTP()
	}
	if err != nil {
		return err
	}
	l.over, l.end = context.WithCancel(context.Background())
	if s.now = l; !s.stdio {
		l.Client = e2e.HTTPClientVia(l.web, l.URL+"/mcp", s.gateway.Token)
	}
	_, err = l.Tools(l.over) // from here on it handles signals
	return err
}

var crash = regexp.MustCompile(`(?i)panic|fatal error|DATA RACE`)

// stop ends the process, by SIGKILL or else in good order.
func (s *service) stop(kill bool) (err error) {
	l := s.now
	if l.Process.Signal(syscall.Signal(0)) != nil {
		err = fmt.Errorf("the service ended by itself")
	} else if kill {
		l.Kill()
	} else {
		err = l.Stop()
	}
	l.end()
	l.web.CloseIdleConnections()
	if err != nil || crash.MatchString(l.Log()) {
		return fmt.Errorf("stopping the service: %v; it said:\n%s", err, l.Log())
	}
	return nil
}

// restart calls between while there is no process.
func (s *service) restart(kill bool, between func()) error {
	s.gate.Lock()
	defer s.gate.Unlock()
	if err := s.stop(kill); err != nil {
		return err
	}
	between()
	return s.start()
}

// A usage is what a process holds after a garbage collection.
type usage struct {
	goroutines, descriptors int
	heap, resident          int // bytes
	stacks                  string
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %.1f MiB of live heap, %.1f MiB resident",
		u.goroutines, u.descriptors, float64(u.heap)/(1<<20), float64(u.resident)/(1<<20))
}

var gaugeLine = regexp.MustCompile(`gauge: (\d+) (\d+) (".*")\n`)

// measure asks testdata/gauge.go.
func (l *life) measure() (u usage, err error) {
	l.web.CloseIdleConnections()
	from := len(l.Log())
	if err := l.Process.Signal(syscall.SIGUSR1); err != nil {
		return u, err
	}
	var m []string
	if !eventually(func() bool { m = gaugeLine.FindStringSubmatch(l.Log()[from:]); return m != nil }) {
		return u, fmt.Errorf("the gauge did not answer: %s", l.Log()[from:])
	}
	u.goroutines, _ = strconv.Atoi(m[1])
	u.heap, _ = strconv.Atoi(m[2])
	u.stacks, _ = strconv.Unquote(m[3])
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", l.Process.Pid))
	statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", l.Process.Pid))
	fmt.Sscan(string(statm), new(int), &u.resident)
	u.descriptors, u.resident = len(open), u.resident*os.Getpagesize()
	return u, err
}

func eventually(done func() bool) bool {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
