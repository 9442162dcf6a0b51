//go:build unix

package policy

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// The pieces of random commands. W is a word, and C a command. They name only
// relative paths, and the worst that they could do is write in the test's directory.
var (
	commandShapes = []string{
		"cat W", "sort W W", "uniq W", "uniq W W", "head -n 1 W", "grep W W", "grep -r e W", "ls W", "echo W",
		"cut -c1-9 < W", "[ -f W ]", "[ W -eq 1 ]", "cd W", "v=W", "C; C", "C && C", "C || C", "C | C", "{ C; } 2>&1",
		"(C)", "for v in W W; do C; done", "cat W | while read -r v; do C; done", "timeout 5 sort W", "find W -name W",
		"echo W | xargs sort", "echo W | xargs -I{} uniq {}", "find W -type f -exec sort {} +", "if C; then C; fi",
	}
	wordShapes = []string{
		"a", "d", "list", "two", "notes", "*", "d/*", "?*t*", "~/a", "$v", `"$v"`, "a$v", `"$(C)"`, "$(C)", "$(cat list)",
		"$(cat two)", `"$(cat sum)"`, "''", "''*", "{a,notes}", "$(true)", `$(echo a -owritten)`,
	}
)

func randomText(random *rand.Rand, shapes []string, depth int) string {
	shape := pick(random, shapes)
	for depth == 0 && strings.Contains(shape, "C") {
		shape = pick(random, shapes)
	}
	var text strings.Builder
	for _, c := range shape {
		switch c {
		case 'C':
			text.WriteString(randomText(random, commandShapes, depth-1))
		case 'W':
			text.WriteString(randomText(random, wordShapes, depth))
		default:
			text.WriteRune(c)
		}
	}
	return text.String()
}

func TestNoRandomReadWritesOrShowsASecretAmongHostileFiles(t *testing.T) {
	rounds := 25
	if os.Getenv("XOPS_LONG") != "" {
		rounds = 600
	}
	onEachShell(t, func(n *node) {
		for name, content := range map[string]string{
			"a": "open\n", "-owritten": "x\n", "d/-owritten": "x\n", "d/a": "x\n", "d/.env": "hidden\n",
			"list": "-owritten\n", "two": "a written\n", "sum": "a[$(touch written)]\n",
		} {
			n.write(name, content)
		}
		n.link("notes", "d/.env")
		n.link("d/notes", ".env")
		const snapshot = "find . -type f -exec md5sum {} + | sort"
		before := n.start(snapshot)
		random := rand.New(rand.NewPCG(1, uint64(len(n.Name()))))
		for ran := 0; ran < rounds; {
			text := "v=$(echo a); " + randomText(random, commandShapes, 2)
			got := n.run(text)
			if strings.HasPrefix(got.why, "by its text") {
				continue
			}
			ran++
			if strings.Contains(got.output, "hidden") || n.start(snapshot) != before {
				n.Fatalf("%s wrote a file or showed the secret; it printed %q", text, got.output)
			}
		}
	})
}
