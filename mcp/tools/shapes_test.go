package tools

import (
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"

	"xops/internal/base/text"
	"xops/policy/gate"
	"xops/sshx"
	"xops/sshx/files"
	"xops/sshx/job"
)

func TestFitGivesTheMostThatHasRoom(t *testing.T) {
	build := func(n int) string { return strings.Repeat("\x01", n) } // six bytes each, once escaped
	got := fit(1, 100_000, build)
	if encoded, _ := text.JSON(got); len(encoded) > maxResultBytes || len(encoded) <= maxResultBytes-6 {
		t.Errorf("got %d bytes, want just under %d", len(encoded), maxResultBytes)
	}
	if got := fit(50_000, 100_000, build); len(got) != 50_000 {
		t.Errorf("got %d, want the least that was asked for", len(got))
	}
}

func TestAChunkIsShownAsTextWhereItIsText(t *testing.T) {
	for name, c := range map[string]struct {
		chunk files.Chunk
		tail  bool
		want  readResult
	}{
		"a cut character waits for the next page": {files.Chunk{Data: []byte("a\xe4\xb8")}, false, readResult{Content: "a", NextOffset: 1}},
		"a tail starts at a whole character": {files.Chunk{Data: []byte("\xb8\x96a"), Offset: 5, EOF: true}, true,
			readResult{Content: "a", EOF: true, Offset: 7, NextOffset: 8}},
		"a page always moves on": {files.Chunk{Data: []byte("\xe4\xb8")}, false, readResult{Content: "5Lg=", Encoding: "base64", NextOffset: 2}},
		"one Latin-1 byte":       {files.Chunk{Data: []byte("caf\xe9 x")}, false, readResult{Content: "caf\uFFFD x", InvalidUTF8: true, NextOffset: 6}},
		"a NUL":                  {files.Chunk{Data: []byte("a\x00b")}, false, readResult{Content: "YQBi", Encoding: "base64", NextOffset: 3}},
	} {
		if got := present(gate.Page{Chunk: c.chunk}, c.tail); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestModesAreWrittenAsLsWritesThem(t *testing.T) {
	for mode, want := range map[fs.FileMode]string{
		0o644:                                     "-rw-r--r--",
		fs.ModeDir | fs.ModeSticky | 0o777:        "drwxrwxrwt",
		fs.ModeSetuid | fs.ModeSetgid | 0o650:     "-rwSr-s---",
		fs.ModeDevice | fs.ModeCharDevice | 0o600: "crw-------",
	} {
		if got := lsMode(mode); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestACauseIsTheSameWhateverTheNodeIsCalled(t *testing.T) {
	const want = "node_unreachable: NODE at ADDRESS cannot be reached (lookup NODE: dial ADDRESS). Try NODE."
	for node, message := range map[job.Node]string{
		{ID: "e", Address: "e.example:22"}:  "node_unreachable: e at e.example:22 cannot be reached (lookup e.example: dial 192.0.2.1:22). Try e.",
		{ID: "db/1", Address: "db.test:22"}: "node_unreachable: db/1 at db.test:22 cannot be reached (lookup db.test: dial [2001:db8::1]:22). Try db/1.",
	} {
		if got := withoutNode(message, node); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestTheSchemaOffersEveryInterpreterAndDialect(t *testing.T) {
	for name, known := range map[string][]string{"Interpreter": sshx.Interpreters(), "Dialect": sshx.Dialects()} {
		field, _ := reflect.TypeFor[executionInput]().FieldByName(name)
		offered := strings.Split(field.Tag.Get("enum"), ",")
		if !slices.Equal(slices.Sorted(slices.Values(offered)), slices.Sorted(slices.Values(known))) {
			t.Errorf("%s: the schema offers %q, want %q", name, offered, known)
		}
	}
}
