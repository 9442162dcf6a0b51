package mask

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
)

// marked returns a text with its «marks» dropped, and the same with masks for what they enclose.
func marked(m *Masker, text string) (plain, masked string) {
	for i, part := range strings.Split(strings.ReplaceAll(text, "»", "«"), "«") {
		plain += part
		if i%2 == 1 {
			part = m.Of(part)
		}
		masked += part
	}
	return plain, masked
}

// withValue puts a made-up password for each PW.
func withValue(text string) string {
	return strings.ReplaceAll(text, "PW", newMaker(7).cook("<a8>4<a8>"))
}

func TestAMaskReplacesOnlyTheValue(t *testing.T) {
	m := newMasker(t)
	for _, text := range []string{
		"password = «PW»  # since May\r\n",
		`{"password":"«PW\"x»","user":"kim"}`,
		`"{\"token\":\"«PW»\"}"`,
		"Server=db;Password=«PW»;User Id=app",
		"GET /?token=«PW»&page=2 HTTP/1.1",
		"(password=«PW»)",
		"postgres://app:«PW@x»@db:5432/app",
		"Authorization: Bearer «PW»",
		"Set-Cookie: sid=«PW»; Path=/app; Max-Age=3600",
		"<password>«PW»</password>",
		"PASS=${PASS:-«PW»}",
		"PGPASSWORD=«PW» psql -h db",
		"A=1\x00TOKEN=«PW»\x00B=2",
		"psk=«PW and1 more2»",
		"mysql -p«PW» shop",
		"curl -u 'kim:«PW»' https://example.com",
	} {
		plain, want := marked(m, withValue(text))
		if got, _ := m.Text("", plain); got != want {
			t.Errorf("Text(%q) = %q, want %q", plain, got, want)
		}
	}
}

func TestTheNameOfAFileTellsItsFields(t *testing.T) {
	m := newMasker(t)
	for name, text := range map[string]string{
		"/home/kim/.pgpass":       "# host:port:db:user:password\ndb:1:App:App:«two words»\n",
		"/etc/nginx/.htpasswd":    "kim:«abcdEFGHijklm»\n",
		"/etc/shadow":             "daemon:*:19000:0:::::\nkim:«abcdEFGHijklm»:::::::\n",
		"/etc/ppp/chap-secrets":   "kim pptpd «falcon» 192.0.2.1\n",
		"/root/.netrc":            "login kim password «running»\n",
		"/etc/rsyncd.secrets":     "backup:«falcon»\n",
		"/run/secrets/db":         "«falcon»\n",
		"/var/lib/.erlang.cookie": "«ABCDEFGHIJKLMNOPQRST»",
		"/srv/main.go":            "password = entered\npassword = \"«falcon»\"\n",
	} {
		plain, want := marked(m, text)
		if got, _ := m.Text(name, plain); got != want {
			t.Errorf("Text(%q, %q) = %q, want %q", name, plain, got, want)
		}
	}
}

func TestMasksDependOnValueAndKeyAlone(t *testing.T) {
	m := newMasker(t)
	other, err := New([]byte("another key"), nil)
	if err != nil {
		t.Fatal(err)
	}
	mask := m.Of("one")
	if !slices.Equal(Masks("a "+mask+" [secret:xyz]"), []Span{{Start: 2, End: 2 + Len}}) {
		t.Errorf("Masks does not find %q, and it alone", mask)
	}
	if again := newMasker(t).Of("one"); again != mask {
		t.Errorf("the same key gives %s, then %s", mask, again)
	}
	if m.Of("two") == mask {
		t.Error("two values have one mask")
	}
	if other.Of("one") == mask {
		t.Error("two keys give one mask")
	}
}

func TestMaskingTwiceChangesNothing(t *testing.T) {
	m := newMasker(t, `[0-9a-f]{8}\]`)
	m.AddKnown("secret")
	for _, s := range readSamples(t, 3, sampleFiles...) {
		once, _ := m.Text("", s.Text)
		if twice, count := m.Text("", once); twice != once || count != 0 {
			t.Errorf("%s: %q became %q", s.Name, once, twice)
		}
	}
}

func TestANilMaskerMasksNothing(t *testing.T) {
	var m *Masker
	m.AddKnown("password")
	text := withValue("password=PW [secret:00000000]")
	masked, _ := m.Text("", text)
	command, _ := m.Command(text)
	stream, _ := streamed(t, m, text, 3)
	unmasked, err := m.Unmask("", "", text)
	if got := []string{masked, command, stream, unmasked}; len(slices.Compact(got)) != 1 || got[0] != text || err != nil {
		t.Errorf("got %q, %v; want %q each time", got, err, text)
	}
}

func TestPatternsAddSecrets(t *testing.T) {
	m := newMasker(t, `badge (\d+)`, `^ACME-\w+$`)
	plain, want := marked(m, "badge «1234» left\r\n«ACME-one»\r\n")
	if got, count := m.Text("", plain); got != want || count != 2 {
		t.Errorf("got %q with %d masks, want %q with 2", got, count, want)
	}
	for _, bad := range []string{`(`, `a*`} {
		if _, err := New(nil, []string{"a", bad}); err == nil || !strings.Contains(err.Error(), "pattern 2") {
			t.Errorf("New with %q: %v, want an error that names pattern 2", bad, err)
		}
	}
}

func TestKnownValuesAreMaskedAnywhere(t *testing.T) {
	m := newMasker(t)
	var out strings.Builder
	w := m.NewWriter(&out)
	var adding sync.WaitGroup
	for _, value := range []string{"correct horse\n", "tiger", "ab", ""} {
		adding.Go(func() { m.AddKnown(value) })
		adding.Go(func() { m.Text("", "tiger") })
	}
	adding.Wait()
	plain, want := marked(m, "in«correct horse»s, a «tiger», tigers, correct hors, ab\n")
	write(t, w, plain)
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestNoRangeShowsPartOfASecret(t *testing.T) {
	m := newMasker(t)
	text := "a\npassword=XYZ123QRS\nb\n"
	for end := range len(text) + 1 {
		for start := range end + 1 {
			got, _ := m.Range("", text, start, end)
			if got = strings.ReplaceAll(got, m.Of("XYZ123QRS"), ""); strings.ContainsAny(got, "XYZ123QRS") {
				t.Fatalf("range %d to %d shows %q", start, end, got)
			}
		}
	}
}

// realKeys returns private keys as their tools write them.
func realKeys(t *testing.T) []string {
	t.Helper()
	must := func(der []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return der
	}
	edwards := ed25519.NewKeyFromSeed([]byte(newMaker(1).bytes(ed25519.SeedSize)))
	curve, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	openSSH, err := ssh.MarshalPrivateKey(edwards, "kim@laptop")
	if err != nil {
		t.Fatal(err)
	}
	var keys []string
	for _, block := range []*pem.Block{
		openSSH,
		{Type: labels["pkcs8"], Bytes: must(x509.MarshalPKCS8PrivateKey(edwards))},
		{Type: labels["ec"], Bytes: must(x509.MarshalECPrivateKey(curve))},
	} {
		keys = append(keys, string(pem.EncodeToMemory(block)))
	}
	return keys
}

func TestAKeyIsMaskedWhereverItIsCut(t *testing.T) {
	m := newMasker(t)
	for _, key := range realKeys(t) {
		rows := strings.SplitAfter(key, "\n")
		for end := range len(rows) {
			for start := range end {
				// A short line with nothing of the key around it could be anything.
				if end-start == 1 && len(rows[start]) < pemWidth {
					continue
				}
				masked, _ := m.Text("", strings.Join(rows[start:end], ""))
				for row := range strings.Lines(masked) {
					if !hasAnyPrefix(row, "-----", maskPrefix) {
						t.Errorf("lines %d to %d of %s show %q", start, end, rows[0], row)
					}
				}
			}
		}
	}
}

func TestContextIsEnoughForARange(t *testing.T) {
	m := newMasker(t)
	var whole strings.Builder
	for seed := range uint64(4) {
		for _, s := range readSamples(t, seed, sampleFiles...) {
			whole.WriteString(s.Text)
		}
	}
	text := whole.String()
	const page = 12007
	for start := 0; start < len(text); start += page {
		end := min(start+page, len(text))
		from := max(0, start-Context)
		want, _ := m.Range("", text, start, end)
		if got, _ := m.Range("", text[from:min(end+Context, len(text))], start-from, end-from); got != want {
			t.Fatalf("at %d: got %q, want %q", start, got, want)
		}
	}
}

func TestAnEditKeepsEverySecret(t *testing.T) {
	m := newMasker(t)
	content := withValue("port = 80\r\npassword = PW\r\n# as in [secret:00000000]\n") + realKeys(t)[0]
	masked, _ := m.Text("", content)
	edit := strings.NewReplacer("port = 80", "port = 8080", "password =", "renamed =")
	if got, err := m.Unmask("", content, edit.Replace(masked)); got != edit.Replace(content) || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, edit.Replace(content))
	}
}

func TestUnmaskRefusesWhatItCannotPutBack(t *testing.T) {
	m := newMasker(t)
	own := m.Of(withValue("PW"))
	for name, c := range map[string]struct{ content, mask string }{
		"of another file":  {content: withValue("password=PW"), mask: m.Of("other")},
		"of a plain value": {content: "user=kim", mask: m.Of("kim")},
		"of two meanings":  {content: withValue("password=PW\n# ") + own, mask: own},
	} {
		_, err := m.Unmask("", c.content, c.mask+c.mask)
		var unknown *UnknownError
		if !errors.As(err, &unknown) || !slices.Equal(unknown.Masks, []string{c.mask}) {
			t.Errorf("a mask %s: %v, want it named once", name, err)
		}
	}
}
