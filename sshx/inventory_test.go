package sshx

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/knownhosts"

	"xops/internal/base/fault"
)

func sampleInventory(t *testing.T) *Inventory {
	inv, err := NewInventory([]*Node{
		{ID: "web-2", Aliases: []string{"www", "db"}, Tags: []string{"web"}, Address: "192.0.2.2", Port: 22, User: "deploy"},
		{ID: "web-1", Aliases: []string{"www", "front"}, Tags: []string{"web"}, Address: "Web.example", Port: 22, User: "deploy"},
		{ID: "db", Address: "2001:db8::22", Port: 2222, User: "dba"},
		{ID: "db-root", Address: "2001:db8::22", Port: 2222, User: "root"},
	})
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

func TestNamesResolveToOneListedNode(t *testing.T) {
	inv := sampleInventory(t)
	for name, want := range map[string]string{
		"web-1": "web-1", "front": "web-1", "db": "db", "web.EXAMPLE": "web-1", "192.0.2.2": "web-2", "192.0.2.2:22": "web-2",
		"deploy@web-1": "web-1", "deploy@front:22": "web-1", "deploy@web.example": "web-1", "deploy@db": "web-2",
		"root@2001:db8::22": "db-root", "dba@[2001:db8::22]:2222": "db",
		"www": "node_ambiguous", "deploy@www": "node_ambiguous", "2001:db8::22": "node_ambiguous",
		"": "node_not_found", "192.0.2.3": "node_not_found", "root@web-1": "node_not_found", "deploy@web-1:23": "node_not_found", "web-*": "node_not_found",
	} {
		n, err := inv.Resolve(name)
		got := fault.CodeOf(err).String()
		if err == nil {
			got = n.ID
		}
		if got != want {
			t.Errorf("%q gave %s, want %s", name, got, want)
		}
	}
}

func TestOnlyHidesAllOtherNodes(t *testing.T) {
	inv := sampleInventory(t)
	for patterns, want := range map[string]string{"*": "db db-root web-1 web-2", "tag:web": "web-1 web-2", "db-* web-1": "db-root web-1", "www tag:w*": "", "": ""} {
		var ids []string
		for _, n := range inv.Only(strings.Fields(patterns)).All() {
			ids = append(ids, n.ID)
		}
		if got := strings.Join(ids, " "); got != want {
			t.Errorf("%q kept %q, want %q", patterns, got, want)
		}
	}
	view := inv.Only([]string{"web-1"})
	if n, _ := view.Resolve("www"); n != inv.Get("web-1") || len(view.Tagged("web")) != 1 {
		t.Error("a hidden node shows through an alias or a tag")
	}
	_, err := view.Resolve("192.0.2.2")
	wantFault(t, err, "node_not_found")
}

func TestTargetIDIgnoresHowAHostIsSpelled(t *testing.T) {
	const want = "c4713e6e3c38d38ebd5f71477a7513e0ece8ca8c07523ae82ff6fb872f7e36fd" // as in the original XOps's records
	if got := (&Node{Address: "192.0.2.10", Port: 22, User: "deploy"}).TargetID(); got != want {
		t.Errorf("got %s", got)
	}
	if (&Node{ID: "a", Address: "Web.example.", Port: 22}).TargetID() != (&Node{ID: "b", Address: "web.example", Port: 22}).TargetID() {
		t.Error("one host has two IDs")
	}
}

func BenchmarkLoadAThousandNodes(b *testing.B) {
	_, key := freshKey(b)
	var lines []string
	for i := range 1000 {
		lines = append(lines, keyLine(knownhosts.HashHostname(fmt.Sprint("web-", i)), key.PublicKey()))
	}
	files := []string{saved(b, lines...)}
	for _, used := range []int{0, 200} {
		b.Run(fmt.Sprint("and use ", used), func(b *testing.B) {
			for b.Loop() {
				nodes := make([]*Node, len(lines))
				for i := range nodes {
					nodes[i] = &Node{ID: fmt.Sprint("web-", i), Address: fmt.Sprint("web-", i), Port: 22, KnownHosts: files}
				}
				if _, err := NewInventory(nodes); err != nil {
					b.Fatal(err)
				}
				for _, n := range nodes[:used] {
					n.Digest()
				}
			}
		})
	}
}
