package readonly

import (
	"slices"
	"strings"
	"testing"
)

func TestScriptsAreProvenWithTheFilesTheyRead(t *testing.T) {
	for _, c := range []struct {
		text, files string
		output      output
	}{
		{`sed -n 10,20p /a /b`, "/a /b", lines},
		{`sed -ne /x/p -e '$=' /a`, "/a", lines},
		{`sed -E --expression='s/a/b/' -- /a -`, "/a", recodes},
		{`sed 1d /l/*.log`, "/l/*.log", lines},
		{`awk '$3 > 1' n=1 /a /b=c`, "/a /b=c", lines},
		{`awk -v since="$(hostname)" '$0 >= since' /a`, "/a", lines},
		{`gawk -F: '{print $1, $7}' /a`, "/a", cuts},
		{`awk -F[/:] '{print $4}' /a`, "/a", cuts},
		{`awk -F '' '{print $1, $2}' /a`, "/a", recodes},
		{`awk -Fa '{print $1, $2}' /a`, "/a", recodes},
		{`mawk -v RS=a 1 /a`, "/a", recodes},
		{`nawk 1 RS=a /a`, "/a", recodes},
		{`awk '{gsub(/./, "& ")} 1' /a`, "/a", recodes},
		{`jq .a /a -r`, "/a", cuts},
		{`jq --indent 1 --arg n -f --argjson m "$(hostname)" 'select(.a == $n)' /a`, "/a", cuts},
		{`jq -r '.a | @base64' /a`, "/a", recodes},
	} {
		proof, err := Prove(Command{Text: c.text})
		if err != nil {
			t.Errorf("%s: %v", c.text, err)
			continue
		}
		var files []string
		for _, use := range proof.Uses {
			files = append(files, use.Path)
			if use.Reach != Content || use.output != c.output {
				t.Errorf("%s: got the use %+v, want content with the output %d", c.text, use, c.output)
			}
		}
		if !slices.Equal(files, strings.Fields(c.files)) {
			t.Errorf("%s: it reads %q, want %s", c.text, files, c.files)
		}
		if want := c.text == `jq .a /a -r`; proof.Basic != want {
			t.Errorf("%s: Basic is %t, want %t", c.text, proof.Basic, want)
		}
	}
}

func TestNoOptionOrComputedWordGetsAroundAGrammar(t *testing.T) {
	for _, text := range []string{
		`sed`, `sed -i 1d /a`, `sed -ni 1p /a`, `sed --in-place 1d /a`, `sed 1d /a -i`, `sed -f /s /a`, `sed 'w /x' -e p`,
		`sed -e p -e 'w /x'`, `sed -e 's/a/b' -e /`, `sed -e 'a\' -e x`, `sed -- 'w /x'`, `sed "$(hostname)" /a`,
		`sed -e "$(hostname)"p /a`, `sed * /a`, `sed --expression="$(hostname)"`,
		`awk`, `awk -f /s`, `awk -W exec /s 1`, `gawk -i inplace 1 /a`,
		`gawk -l x 1`, `gawk -e 1`, `gawk -o 1`, `awk 1 -f /s`,
		`awk --field-separator 'BEGIN{system("x")}' 1`,
		`awk -v ARGC=3 1`, `awk 1 ARGC=3`, `awk 1 awk::ARGC=3`, `awk -v x 1`,
		`awk -v "$(hostname)" 1`, `awk 1 /inet/tcp/0/a/80`, `awk 1 /inet6/tcp/0/a/8*`, `awk "{print $(hostname)}"`,
		`awk -v x="$(cat /a)" 'BEGIN {print toupper(x)}'`,
		`jq env`, `jq -f /s`, `jq . --from-file /s`, `jq -rf /s`,
		`jq -L /d .`, `jq --rawfile a /a .`, `jq --slurpfile a /a .`,
		`jq --argfile a /a .`, `jq --run-tests /a`, `jq --args . a`, `jq --arg a b env`, `jq --indent --arg env b 2`,
		`jq -- --arg a b`, `jq "$(hostname)"`, `jq -n --arg a "$(cat /a)" '$a | explode'`,
	} {
		if _, err := Prove(Command{Text: text}); err == nil {
			t.Errorf("%s was proven", text)
		}
	}
}

func TestAComputedFileOfAwkCannotBeAnAssignment(t *testing.T) {
	proof, err := Prove(Command{Text: `awk 1 *`})
	if err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(proof.Uses, func(use Use) bool { return use.Without == "=" }) {
		t.Errorf("got the uses %+v, want one that may hold no =", proof.Uses)
	}
}
