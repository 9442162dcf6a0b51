package mask

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

var logLines = []string{
	`203.0.113.8 - - [04/Mar/2025:10:12:40 +0000] "GET /api/v2/orders/<d6>?page=2 HTTP/1.1" 200 <d4> ` +
		`"https://shop.example.com/cart" "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/128.0"`,
	`Mar  4 10:31:07 web1 sshd[<d5>]: Failed password for invalid user test from 192.0.2.7 port <d5> ssh2`,
	`Mar  4 10:31:09 web1 CRON[<d5>]: pam_unix(cron:session): session opened for user root(uid=0) by (uid=0)`,
	`Mar  4 10:31:11 web1 systemd[1]: Started logrotate.service - Rotate log files.`,
	`Mar  4 10:31:12 web1 kernel: [<d5>.<d6>] IN=eth0 OUT= SRC=192.0.2.9 DST=192.0.2.1 LEN=60 PROTO=TCP SPT=<d5> DPT=23`,
	`{"time":"2025-03-04T10:00:00Z","level":"info","msg":"request done","trace_id":"<h32>","path":"/cart","ms":<d3>}`,
	`2025-03-04 10:40:00.120 UTC [<d4>] LOG:  duration: 12.<d3> ms  statement: SELECT id, name FROM items WHERE id = <d5>`,
	`2025-03-04 10:44:00,512 INFO  [http-nio-8080-exec-4] c.e.shop.OrderService : order <d7> shipped in <d3> ms`,
	`2025-03-04 10:45:01 status installed libssl3:amd64 3.0.15-1~deb12u1`,
}

// madeUpLog returns a megabyte of mixed logs, with a secret in about one line of a hundred.
func madeUpLog() string {
	f := newMaker(1)
	var log strings.Builder
	for log.Len() < 1<<20 {
		fmt.Fprintln(&log, f.cook(logLines[f.IntN(len(logLines))]))
		if f.IntN(100) == 0 {
			fmt.Fprintln(&log, f.cook("2025-03-04 10:44:00 DEBUG login user=kim password=<a16> ok=true"))
		}
	}
	return log.String()
}

func BenchmarkLogs(b *testing.B) {
	log := madeUpLog()
	plain := newMasker(b)
	knowing := newMasker(b)
	knowing.AddKnown(newMaker(2).cook("<a20>"), newMaker(3).cook("<h64>"))
	for name, m := range map[string]*Masker{"plain": plain, "known": knowing} {
		b.Run(name+"/text", func(b *testing.B) {
			b.SetBytes(int64(len(log)))
			for b.Loop() {
				m.Text("", log)
			}
		})
		b.Run(name+"/stream", func(b *testing.B) {
			b.SetBytes(int64(len(log)))
			content := []byte(log)
			w := m.NewWriter(io.Discard)
			for b.Loop() {
				if _, err := w.Write(content); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// Each cue, repeated with the signs that make a detector read on, must stay within the line's budget.
func TestWorkIsLinearOnHostileLines(t *testing.T) {
	const size = 4 << 10
	units := []string{`password="`, `token=a(`, "-----BEGIN X-----", `data:{a:`, `keys=["a",`, "Cookie: a=b; "}
	for _, c := range allCues() {
		units = append(units, c.text+"-", c.text+"=$", c.text+" ")
	}
	for _, unit := range units {
		l := &line{memory: &memory{}}
		l.reset(strings.Repeat(unit, size/len(unit)))
		l.detect()
		// The budget is looked at after each cue, which may have read the line a few times.
		if limit := workPerLine + 2*workPerByte*size; l.work > limit {
			t.Errorf("%q repeated: %d bytes looked at, want at most %d", unit, l.work, limit)
		}
	}
}

func TestALineThatCostsTooMuchIsMasked(t *testing.T) {
	secret := newMaker(1).value("password")
	masked, _ := newMasker(t).Text("", strings.Repeat("token=$a/", 2000)+" password="+secret+"\nnext\n")
	if strings.Contains(masked, secret) || !strings.HasSuffix(masked, "]\nnext\n") {
		t.Errorf("masked ends in %q, want a mask and the next line", masked[len(masked)-60:])
	}
}
