//go:build unix

package files

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"xops/sshx"
	"xops/sshx/secret"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

// eventually waits for what has no event of its own.
func (s site) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("still not true: %s", what)
		}
	}
}

// openLanes returns the node's lanes once it has that many trunks, and count lanes.
func (s site) openLanes(trunks, count int) *laneSet {
	s.Helper()
	set, release := s.holdChannels(true)
	s.Cleanup(release)
	s.must(set.await(s.Context()))
	set.lanes.endGrowth()
	set.lanes.openMore(trunks - 1)
	s.eventually("all lanes are open", func() bool {
		lanes, _ := set.lanes.from(0)
		return len(lanes) == count
	})
	return set.lanes
}

// A pausingReader calls pause before its second read, by when an upload has asked its lanes to join.
type pausingReader struct {
	io.Reader
	reads int
	pause func()
}

func (r *pausingReader) Read(p []byte) (int, error) {
	r.reads++
	if r.reads == 2 {
		r.pause()
	}
	return r.Reader.Read(p)
}

// fillOnceJoined holds the data back until that many handles are open, or a lane has objected.
func (s site) fillOnceJoined(staged *Staged, data []byte, handles int) error {
	stripes := staged.file.stripes
	haveJoined := func() bool {
		return stripes.takeJoined() != nil || len(stripes.handles) == handles
	}
	pause := func() { s.eventually("the lanes have joined", haveJoined) }
	return staged.Fill(s.Context(), &pausingReader{Reader: bytes.NewReader(data), pause: pause})
}

func TestLargeFilesAreStripedOnAConnectionOfTheirOwn(t *testing.T) {
	h := sshtest.OpenSSH(t)
	for jump, lanes := range map[bool]int{false: firstLanes, true: jumpLanes} {
		link := sshtest.Via(t, h, 0, 0)
		s := siteOn(t, link.Host)
		if jump {
			s = siteOn(t, h, func(n *sshx.Node) { n.Jump = nodetest.Node(t, link.Host, calledJump) })
		}
		s.roundTrip("small", noise(smallFile))
		if link.Dials.Load() != 1 {
			t.Fatalf("a small file took %d connections", link.Dials.Load())
		}
		s.openLanes(1, lanes+1)
		data := noise(large)
		staged := s.stage("f", StageOptions{Size: large})
		s.must(s.fillOnceJoined(staged, data, lanes))
		s.must(staged.Commit(t.Context()))
		s.holds("f", data)
		s.eventually("commands have a connection again", func() bool { return link.Dials.Load() == 2 })
	}
}

func TestWhereOthersMayRenameAFileIsOpenOnOneLaneOnly(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	s.must(os.Chmod(s.dir, 0o777))
	data := noise(large)
	staged := s.stage("f", StageOptions{Size: large})
	if staged.canSpread() || staged.route.trunk == nil {
		t.Errorf("spread: %t, on a lane: %t; want one lane", staged.canSpread(), staged.route.trunk != nil)
	}
	s.must(staged.Fill(t.Context(), bytes.NewReader(data)))
	s.must(staged.Commit(t.Context()))
	staged.Abort(t.Context())
	s.holds("f", data)

	s = site{T: t, Files: siteOn(t, s.host).Files, host: s.host, dir: s.dir}
	r, l, err := s.routeToRead(t.Context(), Source{Path: s.path("f"), Size: large})
	s.must(err)
	defer r.release()
	if s.canSpreadReads(t.Context(), r, l) || r.trunk == nil {
		t.Errorf("the download is spread, or on the shared channel; want one lane")
	}
	s.tidy()
}

// siteByDials gives each connection the way that way returns for its number, from 0.
func siteByDials(t *testing.T, h *sshtest.Host, way func(ctx context.Context, dial int) *sshtest.Host) site {
	var dials atomic.Int64
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, way(ctx, int(dials.Add(1))-1).Addr())
	}
	s := siteOn(t, h)
	s.Files = serviceOn(nodetest.Pool(t, sshx.PoolOptions{Dial: dial})).On(s.node, false)
	return s
}

// keepConnectionForCommands runs one, so that no transfer borrows the first connection.
func (s site) keepConnectionForCommands() {
	channel, err := s.service.commands.Channel(s.Context(), s.node, false, []string{"cat"})
	s.must(err)
	channel.Close()
}

func TestALargeFileWaitsForNoLane(t *testing.T) {
	h := sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -d "+t.TempDir())
	s := siteByDials(t, h, func(ctx context.Context, dial int) *sshtest.Host {
		if dial > 0 {
			<-ctx.Done()
		}
		return h
	})
	s.keepConnectionForCommands()
	s.roundTrip("f", noise(large))
	set, release := s.holdChannels(true)
	defer release()
	if set.isReady() {
		t.Errorf("the file waited until the lanes' login ended with %v", set.err)
	}
}

func TestASlowOrDeadTrunkHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -d "+t.TempDir())
	const slowRate = 200_000 // a third of the file would take it 15 s
	slow := sshtest.Via(t, h, 0, slowRate)
	s := siteByDials(t, h, func(_ context.Context, dial int) *sshtest.Host {
		if dial == 2 {
			return slow.Host
		}
		return h
	})
	s.keepConnectionForCommands()
	lanes := s.openLanes(3, firstLanes+1+2*laterLanes)
	data := noise(large)
	staged := s.stage("f", StageOptions{Size: large})
	s.must(s.fillOnceJoined(staged, data, firstLanes+2*laterLanes))
	s.must(staged.Commit(t.Context()))
	s.holds("f", data)
	least := slices.MinFunc(staged.file.stripes.flows, func(a, b *flow) int { return int(a.delivered - b.delivered) })
	if least.delivered > large/10 {
		t.Errorf("the slow trunk carried %d bytes of %d, want under a tenth", least.delivered, large)
	}

	// The download's first flow is the slow one, and falls silent with reads in flight.
	all, _ := lanes.from(0)
	var handles []handle
	for _, l := range all {
		h, err := l.client.open(s.path("f"), openRead, attrs{}).handle(t.Context())
		s.must(err)
		handles = append(handles, h)
	}
	at := slices.IndexFunc(all, func(l lane) bool { return l.client.session.Conn.RemoteAddr().String() == slow.Addr() })
	for _, fail := range []func(){slow.Freeze, slow.Cut} {
		stripes := newStripes(handles[at])
		stripes.flows = append(stripes.flows, &flow{handles: handles[:1], window: startWindow})
		fail()
		var got bytes.Buffer
		_, err := stripes.fetch(t.Context(), &got, 0, large)
		if err != nil || !bytes.Equal(got.Bytes(), data) {
			t.Errorf("got %d bytes and %v, want the file", got.Len(), err)
		}
	}
}

func TestTrunksAreAddedWhereEachConnectionIsLimited(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -d "+t.TempDir(), "MaxStartups 3")
	var links []*sshtest.Link
	for range 4 * maxTrunks {
		links = append(links, sshtest.Via(t, h, 0, 2_000_000))
	}
	s := siteByDials(t, h, func(_ context.Context, dial int) *sshtest.Host { return links[dial%len(links)].Host })
	data := noise(large)
	staged := s.stage("f", StageOptions{Size: large})
	s.must(staged.Fill(t.Context(), bytes.NewReader(data)))
	s.must(staged.Commit(t.Context()))
	s.holds("f", data)
	if flows := len(staged.file.stripes.flows); flows < 2 || flows > maxTrunks {
		t.Errorf("the file moved on %d connections, want 2 to %d", flows, maxTrunks)
	}
}

func TestTransfersShareTheirNodesLanes(t *testing.T) {
	link := sshtest.Via(t, sshtest.OpenSSH(t), 0, 0)
	s := siteOn(t, link.Host)
	s.keepConnectionForCommands()
	s.openLanes(1, firstLanes+1)
	var running sync.WaitGroup
	for i, name := range []string{"a", "b", "c"} {
		running.Go(func() {
			data := noise(large + i)
			s.upload(name, data)
			var back bytes.Buffer
			if err := s.download(name, &back); err != nil || !bytes.Equal(back.Bytes(), data) {
				t.Errorf("%s came back as %d other bytes, %v", name, back.Len(), err)
			}
		})
	}
	running.Wait()
	if dials, spreading := link.Dials.Load(), s.service.spreading.Load(); dials != 2 || spreading != 0 {
		t.Errorf("%d connections and %d files still counted, want 2 and 0", dials, spreading)
	}
}

func TestLanesRunAsRootUnderSudo(t *testing.T) {
	store := &secret.Store{Name: "test", Type: "directory", Path: t.TempDir()}
	s := siteOn(t, sshtest.Accounts(t).As("asked"), func(n *sshx.Node) {
		n.PrivilegePassword = &secret.Secret{Store: store, Item: "sudo"}
	})
	s.must(os.WriteFile(store.Path+"/sudo", []byte(sshtest.UserPassword), 0o600))
	s.Files = s.service.On(s.node, true)
	s.openLanes(2, firstLanes+1+laterLanes)
	data := noise(large)
	mode := os.FileMode(0o750) | os.ModeSetuid
	staged := s.stage("f", StageOptions{Size: large, Access: Access{Mode: &mode}})
	s.must(s.fillOnceJoined(staged, data, firstLanes+laterLanes))
	s.must(staged.Commit(t.Context()))
	var back bytes.Buffer
	s.must(s.download("f", &back))
	if info := s.at("f").Info; !bytes.Equal(back.Bytes(), data) || info.UID != 0 || info.Mode != mode {
		t.Errorf("got %d bytes of %+v, want root's file with mode %v", back.Len(), info, mode)
	}
}

func TestALaneThatFindsAnotherFileWritesNothing(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	s.openLanes(1, firstLanes+1)
	victim := s.put("victim", []byte("precious"))
	for name, replace := range map[string]func(string) error{
		"link": func(temp string) error { return os.Symlink(victim, temp) },
		"twin": func(temp string) error { return os.WriteFile(temp, nil, 0o600) },
	} {
		staged := s.stage("f", StageOptions{ID: name, Size: large})
		s.must(os.Remove(staged.temp))
		s.must(replace(staged.temp))
		s.fails(s.fillOnceJoined(staged, noise(large), firstLanes), "file_changed")
		staged.Abort(t.Context())
		s.holds("victim", []byte("precious"))
	}
}

func TestALaneThatFindsAnotherSourceReadsNothing(t *testing.T) {
	s := siteOn(t, sshtest.OpenSSH(t))
	data := noise(large)
	for name, twin := range map[string][]byte{"other ends": noise(large + 1)[:large], "longer": append(data[:large:large], 0)} {
		source := s.put(name, data)
		l := s.at(name)
		r, err := s.sharedRoute(t.Context())
		s.must(err)
		defer r.release()
		first, err := r.client.open(source, openRead, attrs{}).handle(t.Context())
		s.must(err)
		d := &download{source: Source{Path: source, Size: large}, atStart: l.Info, first: first}
		d.startCheckingFirst(t.Context())
		s.must(d.prove(t.Context(), new(joins), first))

		s.must(os.Chtimes(s.put("twin", twin), l.Info.ModTime, l.Info.ModTime))
		s.must(os.Rename(s.path("twin"), source))
		late, err := r.client.open(source, openRead, attrs{}).handle(t.Context())
		s.must(err)
		s.fails(d.prove(t.Context(), new(joins), late), "file_changed")
	}
}

func TestAForeseenTransferHasItsConnectionsBeforeItStarts(t *testing.T) {
	t.Parallel()
	link := sshtest.Via(t, sshtest.OpenSSH(t), 2*longLink, 0)
	s := siteOn(t, link.Host)
	s.keepConnectionForCommands()
	s.Foresee(hugeFile)
	set, release := s.holdChannels(true)
	defer release()
	const want = firstLanes + 1 + (longTrunks-1)*laterLanes
	for lanes, added := set.lanes.from(0); len(lanes) < want; lanes, added = set.lanes.from(0) {
		select {
		case <-added:
		case <-time.After(time.Minute):
			t.Fatalf("got %d lanes, want %d", len(lanes), want)
		}
	}
	if dials := link.Dials.Load(); dials != 1+longTrunks {
		t.Errorf("got %d connections, want %d beside that of commands", dials, longTrunks)
	}
}
