//go:build unix

package policy

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"xops/internal/base/digest"
)

func TestAGuardedReadPrintsWhatItsTextWould(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.write("logs/a.log", "one 1\ntwo 2\n")
		n.write("logs/it's b.log", "three 3")
		n.write("list", "logs/a.log\n")
		n.write("binary", "a\x00b\xff\x1e")
		n.write("long", strings.Repeat("some words on a line\n", 20000))
		n.link("current", "logs/a.log")
		for _, text := range []string{
			`cat current binary`,
			`grep -E 'one|three' logs/*.log`,
			`wc -l logs/* ~/list "$HOME/current"`,
			`for f in logs/*; do echo "== $f"; head -n 1 "$f"; done`,
			`cd logs && ls | sort -r; cd; cat list`,
			`f=$(cat list); if [ -f "$f" ] && [ "$(wc -l < "$f")" -gt 1 ]; then tail -n 1 $f; else echo no; fi`,
			`while IFS= read -r line; do cat "$line"; done < list`,
			`cat missing 2>/dev/null; echo "status $?"; grep -q x list >/dev/null 2>&1 || [ $? -eq 1 ] && echo none`,
			`LOG=logs/a.log n=1; LC_ALL=C head -n $n $LOG | cut -d' ' -f2`,
			`cat binary | base64; cat long | cut -c1-4 | uniq -c`,
			// The pipes of ksh are sockets, so a writer that is cut off may complain.
			`cat long 2>/dev/null | cut -c1-4 2>/dev/null | head -n 1`,
			`(cat list; { cat current; }) | rev; ! test -d list`,
			`cat logs/../list "$(echo logs)"/a.log; echo logs/*`,
		} {
			got := n.run(text)
			if want := n.start(text); got.asks || got.output != want {
				n.Errorf("%s: printed %.300q and asks %v (%s); want %.300q", text, got.output, got.asks, got.why, want)
			}
		}
	})
}

func TestAComputedWordNeverActsAsAnOptionOrAnOutput(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.write("d/-owritten", "x\n")
		n.write("d/a", "x\n")
		n.write("option", "-owritten\n")
		n.write("two", "d/a written\n")
		n.write("sum", "a[$(touch written)]\n")
		for text, why := range map[string]string{
			`cd d && sort *`:                                  "option",
			`sort $(cat option) d/a`:                          "option",
			`sort d/a$(echo " -owritten")`:                    "option",
			`o=$(cat option); sort "$o" d/a`:                  "option",
			`while read -r o; do sort "$o" d/a; done <option`: "option",
			`echo "$(sort d/a "$(cat option)")"`:              "option",
			`uniq $(cat two)`:                                 "several",
			`grep $(cat two) d/a`:                             "several",
			`[ "$(cat sum)" -eq 1 ]`:                          "character",
		} {
			n.wantRefused(text, why)
			if n.has("written") || n.has("d/written") {
				n.Fatalf("%s wrote a file", text)
			}
		}
	})
}

func TestWhatAPathLeadsToIsJudgedBeforeItsOutput(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.rules.ProtectedPaths = []string{n.home + "/closed"}
		n.write("app/.env", "hidden\n")
		n.write("closed/hidden", "hidden\n")
		n.write("keys/server.key", "hidden\n")
		n.write("name", "app/.env\n")
		n.link("notes", "app/.env")
		n.link("twice", "notes")
		n.link("door", "closed")
		texts := []string{
			`cat notes`, `cat ./twice`, `cat ~/twice`, `cat app/../notes`, `head n*s`, `cat < notes`, `cat keys/*`,
			`cat "$(cat name)"`, `f=$(cat name); cat < "$f"`, `cat door/hidden`, `ls door/`, `cd door && ls`,
			`echo door/*`, `for f in door/*; do echo "$f"; done`, `echo $(echo 'door/*' | cat)x door/h*`,
			`x=$(cat notes); echo "$x"`, `cat notes 2>/dev/null | sort`, `grep -f notes name`, `{ cat; } < notes`,
		}
		if runtime.GOOS == "linux" {
			n.link("around", "/proc/self/root"+n.home+"/app/.env")
			n.link("here", "/proc/self/cwd")
			texts = append(texts, `cat around`, `cat here/notes`, `ls /proc/self/cwd/door/`)
		}
		for _, text := range texts {
			if got := n.wantRefused(text, "on the node"); strings.Contains(got.output+got.why, "hidden\n") {
				n.Errorf("%s released %q", text, got.output)
			}
		}
	})
}

func TestAFailedCheckReleasesNothingAfterIt(t *testing.T) {
	n := newNode(t, "dash")
	n.write("app/.env", "hidden\n")
	n.link("notes", "app/.env")
	if got := n.wantRefused("echo before; cat notes; echo after", ".env"); got.output != "before\n" {
		t.Errorf("released %q, want only what came before", got.output)
	}
}

func TestNoDeviceOrConnectionIsOpened(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.link("endless", "/dev/zero")
		n.write("name", "/dev/tcp/\n") // without a host, it connects nowhere
		for _, text := range []string{`head -c 1 endless`, `cat < "$(cat name)"`} {
			if got := n.wantRefused(text, "device"); strings.Contains(got.raw, "\x00") {
				n.Errorf("%s read the device", text)
			}
		}
	})
}

func TestAHostileNameCannotSplitARecord(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.write("d/a\nb/.env", "hidden\n")
		n.link("notes", "d/a\nb/.env")
		n.wantRefused("cat notes", "newline")
		n.wantRefused("ls d/*", "newline")
	})
}

func TestMissingProgramsFailTheCheck(t *testing.T) {
	n := newNode(t, "dash")
	n.write("a", "text\n")
	n.link("b", "a")
	n.only("cat", "cut", "wc")
	n.wantRefused("wc -c b", "readlink")
	n.wantRefused("cut -c1 a", "gzip")
	n.wantRefused("cat a", "gzip")
	if got := n.run("wc -c a"); got.output != "5 a\n" {
		t.Errorf("a path without links needs no program, but gave %+v", got)
	}
}

func TestAVariableOfTheCommandHoldsNothingOfTheEnvironment(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.env = []string{"db_pass=hidden", "DB_PASS=hidden"}
		if got := n.run(`false && db_pass=x; echo "[$db_pass]"`); got.output != "[]\n" {
			n.Errorf("got %+v, want an empty value", got)
		}
		n.wantRefused(`false && DB_PASS=x; echo "$DB_PASS"`, "already set")
	})
}

// madeUpKey returns a file that looks like a private key, and the lines of its body.
func madeUpKey() (file string, body []string) {
	for range 6 {
		body = append(body, "Zq"+digest.Random(31))
	}
	edge := func(word string) string { return "-----" + word + " OPENSSH PRIVATE" + " KEY-----\n" }
	return edge("BEGIN") + strings.Join(body, "\n") + "\n" + edge("END"), body
}

func TestReshapingFreesNoSecret(t *testing.T) {
	onEachShell(t, func(n *node) {
		value := "Xk" + digest.Random(8)
		key, body := madeUpKey()
		n.write("app.ini", "port=80\npassword="+value+"\n")
		n.write("blob", key)
		n.write("repeat.txt", "then log in with "+value+"\npassword="+value+"\n")
		n.write("big.log", "password="+value+"\n"+strings.Repeat("a line\n", 50000))
		for _, text := range []string{
			`grep password app.ini | cut -d= -f2`, `cut -d= -f2 *.ini`, `cut -d= -f2 < app.ini`,
			`grep -o 'Xk.*' app.ini`, `tail -n 4 blob`, `cat blob | tail -n 4`, `grep -v KEY blob`, `sort blob`,
			`grep password big.log | cut -d= -f2`, `cat repeat.txt`,
		} {
			got := n.run(text)
			shows := func(secret string) bool { return strings.Contains(got.output, secret) }
			if got.asks || shows(value) || slices.ContainsFunc(body, shows) || !shows("[secret:") {
				n.Errorf("%s: asks %v (%s) and printed %q; want it masked", text, got.asks, got.why, got.output)
			}
		}
		for _, text := range []string{
			`base64 app.ini`, `rev < app.ini`, `cat app.ini | rev`, `cut -d= -f2 app.ini | base64`, `base64 big.log`,
			`tail -n 3 blob | head -n 1 | rev`, `x=$(cut -d= -f2 app.ini); echo "$x" | rev`, `cat app.ini | (rev)`,
		} {
			if got := n.wantRefused(text, "holds a secret"); got.output != "" {
				n.Errorf("%s released %q", text, got.output)
			}
		}
		if got := n.run(`grep port app.ini | rev`); got.output != "08=trop\n" {
			n.Errorf("a line without a secret gave %+v", got)
		}
		if got := n.wantRefused(`cat "$(tail -n 1 app.ini | cut -d= -f2).key"`, "secret"); strings.Contains(got.why, value) {
			n.Errorf("the reason shows the secret: %s", got.why)
		}
	})
}

func TestWhereNothingIsMaskedNoContentIsSent(t *testing.T) {
	n := newNode(t, "dash")
	n.rules.MaskSecrets = new(false)
	n.write("app.ini", "password=Xk"+digest.Random(8)+"\n")
	text := "base64 app.ini; cat app.ini | rev"
	if got := n.run(text); got.asks || got.output != n.start(text) {
		t.Errorf("got %+v, want the plain output", got)
	}
}

func TestALargeGlobSendsBoundedContent(t *testing.T) {
	n := newNode(t, "dash")
	for i := range 40 {
		n.write(fmt.Sprint("logs/", i), strings.Repeat("a line\n", 36000))
	}
	if got := n.wantRefused("grep -h x logs/*", "too many"); len(got.raw) > 1<<20 {
		t.Errorf("the node sent %d bytes", len(got.raw))
	}
}

func TestAStreamThatIsCutAnywhereReleasesNothingUnjudged(t *testing.T) {
	n := newNode(t, "dash")
	n.write("a", "open\n")
	n.write("app/.env", "hidden\n")
	n.link("notes", "app/.env")
	verdict := n.rules.Judge(shellCommand("head a; cat notes"))
	raw := n.start(n.rules.Script("web", verdict, "abc123").Text)
	for _, stream := range []string{raw, strings.ReplaceAll(raw, "\n", "\r\n")} {
		for end := range len(stream) + 1 {
			var out strings.Builder
			reader := n.rules.NewReader("abc123", &out, nil, nil)
			for i := range end {
				reader.Write([]byte{stream[i]})
			}
			reader.Close()
			shown, _, _ := strings.Cut(strings.ReplaceAll(out.String(), "\r", ""), "\x1e")
			if !strings.HasPrefix("open\n", shown) || end == len(stream) && shown != "open\n" {
				t.Fatalf("cut at %d of %d, it released %q", end, len(stream), out.String())
			}
		}
	}
}

func TestAForgedRecordOnlyFailsTheCheck(t *testing.T) {
	const mark = "\x1eabc123"
	for name, stream := range map[string]string{
		"swallows a true one": mark + "s\n" + mark + "pn/tmp/" + mark + "pc/etc/shadow\nhidden",
		"swallows by content": mark + "s\n" + mark + "c1 " + mark + "pc/etc/shadow\nhidden",
		"starts again":        mark + "s\n" + mark + "pc/etc/shadow\n" + mark + "s\nhidden",
		"is unknown":          mark + "s\n" + mark + "zzz\nhidden",
		"has bad content":     mark + "s\n" + mark + "fl1 AAAA\nhidden",
		"has a relative path": mark + "s\n" + mark + "pc./a\nhidden",
		"never starts":        "hidden",
	} {
		var out strings.Builder
		reader := new(DefaultRules()).NewReader("abc123", &out, nil, nil)
		reader.Write([]byte(stream))
		reader.Close()
		if reader.Failure() == nil || out.Len() > 0 {
			t.Errorf("a stream that %s: failure %v, output %q; want a failure and nothing", name, reader.Failure(), out.String())
		}
	}
}

func TestTheGuardsStopTheOtherNearMisses(t *testing.T) {
	n := newNode(t, "bash")
	for _, name := range []string{"etc/hosts", "tree/a.txt", "tree/b.txt"} {
		n.write(name, "open\nopen\n")
	}
	for _, name := range []string{"etc/shadow", "home/.ssh/id_rsa", "proc/1/environ"} {
		n.write(name, "hidden\n")
	}
	n.write("args.txt", "-delete\n")
	for _, twin := range leftToTheNode {
		if got := n.wantRefused(twin, "on the node"); strings.Contains(got.output, "hidden") {
			t.Errorf("%s released %q", twin, got.output)
		}
	}
	if got := n.start("cat tree/*"); n.has("x") || got != strings.Repeat("open\n", 4) {
		t.Errorf("a file was written; the tree now holds %q", got)
	}
}

// standInForSudo notes its arguments, and runs them with no more rights than it has.
const standInForSudo = `#!/bin/sh
while [ "$1" = -n ]; do shift; done
echo "$1" >>"$HOME/by-sudo"
case " $ONLY " in "  " | *" $1 "*) exec "$@" ;; esac
exit 1
`

func TestTheGuardsOfATypedSudoLookByItOrFail(t *testing.T) {
	n := newNode(t, "dash")
	n.rules.RootReads = "allow"
	n.write("bin/sudo", standInForSudo)
	n.path = n.home + "/bin:" + n.path
	n.write("a", "open\n")
	n.write("app/.env", "hidden\n")
	n.link("notes", "app/.env")
	if got := n.run("sudo head a; cat a"); got.output != "open\nopen\n" {
		t.Errorf("got %+v, want the file twice", got)
	}
	if got := n.start("cat by-sudo"); got != "readlink\nfind\nhead\n" {
		t.Errorf("sudo ran %q, want the guards of head, and head", got)
	}
	n.wantRefused("sudo cat notes", ".env")
	n.env = []string{"ONLY=cat"}
	n.wantRefused("sudo cat a", "readlink")
}

func TestTheGuardsOfAnInnerShellReachTheGateway(t *testing.T) {
	onEachShell(t, func(n *node) {
		n.write("a", "open\n")
		n.write("app/.env", "hidden\n")
		n.link("notes", "app/.env")
		if got := n.run(`sh -eu -c 'f=$(echo a); cat "$f" | cut -c1-2' | sort`); got.output != "op\n" {
			n.Errorf("got %+v, want op", got)
		}
		n.wantRefused(`x=$(sh -c 'cat notes' 2>/dev/null); echo "$x"`, ".env")
		n.wantRefused(`echo notes | xargs cat | sort`, ".env")
	})
}
