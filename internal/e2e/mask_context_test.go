package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"strings"
	"testing"
)

func TestASearchOfAFileMasksALineThatIsSecretByItsNeighbours(t *testing.T) {
	f := openMaskedFolder(t, "")
	password := madeUpPassword()
	for _, content := range []string{
		"env:\n  - name: DB_PASSWORD\n    value: " + password + "\n",
		"password: |\n  " + password + "\n",
		"# was " + password + "\npassword = " + password + "\n",
	} {
		f.put("app.yaml", "unmatched: 1\n"+content)
		got := f.command("inspect", Args{"kind": "search", "path": f.dir + "/app.yaml", "pattern": "Zq7"})
		wantText(t, got.Output, "[secret:")
		wantNoPartOf(t, password, got.Output)
		wantHidden(t, "the answer", got.Output, "unmatched")
	}
	if forms := f.takeForms(); forms != "" {
		t.Errorf("a search asked:\n%s", forms)
	}
}

func TestARepeatOfASecretIsMaskedAndWrittenBack(t *testing.T) {
	f := openMaskedFolder(t, "")
	password := madeUpPassword()
	content := "# was " + password + "\npassword = " + password + "\n"
	f.put("app.ini", content)
	shown := f.read(Args{"path": "app.ini"}).Content
	wantNoPartOf(t, password, shown)

	f.do("write_file", Args{"path": "app.ini", "content": "# checked\n" + shown})
	f.holds("app.ini", "# checked\n"+content)
	wantHidden(t, "the form of a write back", f.takeForms(), revealNotice)

	masked := f.maskIn("app.ini")
	f.do("edit_file", Args{"path": "app.ini", "oldText": "# checked", "newText": "# " + masked})
	wantText(t, f.takeForms(), revealNotice)
	f.do("edit_file", Args{"path": "app.ini", "oldText": "password = " + masked, "newText": "password = none"})
	wantText(t, f.takeForms(), revealNotice)

	f.put("far.ini", "# was "+password+"\n"+strings.Repeat("a = 1\n", 20_000)+"password = "+password+"\n")
	wantNoPartOf(t, password, f.read(Args{"path": "far.ini", "limit": 100}).Content)
}

func TestAnErrorQuotesNoSecretWithoutItsKey(t *testing.T) {
	r, h := inOwnHome(t)
	password := madeUpPassword()
	// The last 300 bytes start within the key.
	plantOn(t, h, ".bash_profile", "echo password="+password+"; echo "+strings.Repeat("x", 280)+"; exit 1\n")
	args := Args{"nodeIDs": []string{"web"}, "command": "id", "execution": Args{"interpreter": "bash", "login": true}}
	got := r.command("ssh_run", args).Results[0].Error
	wantText(t, got, "xxxx")
	wantNoPartOf(t, password, got+r.keptText())
}

func TestASecretInWideTextIsMaskedOrTheCommandAsks(t *testing.T) {
	f := openMaskedFolder(t, "")
	password := madeUpPassword()
	for _, gap := range []string{"\x00", "\x00\x00\x00"} {
		f.put("app.ini", "\xff\xfe"+strings.Join(strings.Split("password = "+password+"\n", ""), gap)+gap)
		got := f.command("ssh_run", Args{"command": "cat " + f.dir + "/app.ini"}).Output
		wantText(t, got, "[secret:")
		wantNoPartOf(t, password, strings.ReplaceAll(got, "\x00", ""))
		for _, program := range []string{"base64 ", "cut -d= -f2 "} {
			f.command("ssh_run", Args{"command": program + f.dir + "/app.ini"})
			wantText(t, f.takeForms(), "holds a secret")
		}
	}
}

func TestRecodingAKeyInDERAsks(t *testing.T) {
	f := openMaskedFolder(t, "")
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	f.put("blob.bin", string(der))
	f.command("ssh_run", Args{"command": "od -An -tx1 " + f.dir + "/blob.bin"})
	wantText(t, f.takeForms(), "holds a secret")
}
