package gate

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/policy/mask"
	"xops/sshx"
	"xops/sshx/files"
)

func testMasker(t *testing.T) *mask.Masker {
	m, err := mask.New([]byte("key"), nil)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// pageOf reads a page of content as a node would serve it.
func pageOf(m *mask.Masker, content []byte, offset, limit int) Page {
	size := int64(len(content))
	window := newPageWindow(m, size, int64(offset), int64(limit))
	from, length := window.bounds()
	if from < 0 {
		from = max(size+from, 0)
	}
	data := content[min(from, size):min(from+length, size)]
	page, _ := window.page(m, "/srv/f", files.Chunk{Data: data, Offset: from, Size: size, EOF: from+length >= size})
	return page
}

func showAll(p Page) []byte {
	shown, _ := p.Show(p.Offset, p.Offset+int64(len(p.Data)))
	return shown
}

// A plantedFile knows which of its bytes are secret.
type plantedFile struct {
	random  *rand.Rand
	content []byte
	secrets []mask.Span
}

func (f *plantedFile) add(text string) { f.content = append(f.content, text...) }

func (f *plantedFile) addSecret(length int) {
	raw := make([]byte, length)
	for i := range raw {
		raw[i] = byte(f.random.Uint32())
	}
	start := len(f.content)
	f.add(strings.NewReplacer("+", "a", "/", "B").Replace(base64.StdEncoding.EncodeToString(raw)[:length]))
	f.secrets = append(f.secrets, mask.Span{Start: start, End: len(f.content)})
}

func plantSecrets(seed uint64, fillerLines, keyLines int) *plantedFile {
	f := &plantedFile{random: rand.New(rand.NewPCG(seed, 0))}
	f.add(strings.Repeat("GET /index.html 200\n", fillerLines) + "password = ")
	f.addSecret(14)
	f.add("\nurl: postgres://app:")
	f.addSecret(12)
	f.add("@db/app\n-----BEGIN RSA PRIVATE" + " KEY-----\n")
	for range keyLines {
		f.addSecret(64)
		f.add("\n")
	}
	f.add("-----END RSA PRIVATE" + " KEY-----\n" + strings.Repeat("GET /other.html 404\n", fillerLines) + "token=")
	f.addSecret(20)
	return f
}

// wantPage wants the file's own bytes outside the secrets, and a mask where one starts.
func (f *plantedFile) wantPage(t *testing.T, m *mask.Masker, offset, limit int) {
	t.Helper()
	start := offset
	if offset < 0 {
		start = max(len(f.content)+offset, 0)
	}
	end := min(start+limit, len(f.content))
	var want []byte
	next := start
	page := pageOf(m, f.content, offset, limit)
	for _, secret := range f.secrets {
		from, to := max(secret.Start, start), min(secret.End, end)
		if from >= to {
			continue
		}
		want = append(want, f.content[next:from]...)
		if secret.Start >= start {
			want = append(want, m.Of(string(f.content[secret.Start:secret.End]))...)
		}
		next = to
		if held := page.Data[from-start : to-start]; len(bytes.Trim(held, "*")) > 0 {
			t.Fatalf("offset %d, limit %d: the tool is handed %q of a secret", offset, limit, held)
		}
	}
	want = append(want, f.content[next:end]...)
	if got := showAll(page); !bytes.Equal(got, want) {
		t.Fatalf("offset %d, limit %d: got %q, want %q", offset, limit, got, want)
	}
	if page.Offset != int64(start) || page.EOF != (end == len(f.content)) {
		t.Fatalf("offset %d, limit %d: the page starts at %d with eof %v", offset, limit, page.Offset, page.EOF)
	}
}

func TestNoOffsetOrLimitShowsPartOfASecret(t *testing.T) {
	m := testMasker(t)
	small := plantSecrets(1, 0, 1)
	for offset := range len(small.content) + 1 {
		small.wantPage(t, m, -offset-1, offset+1)
		for limit := 1; offset+limit <= len(small.content)+1; limit++ {
			small.wantPage(t, m, offset, limit)
		}
	}

	large := plantSecrets(2, 8000, 100)
	for range 60 {
		secret := large.secrets[large.random.IntN(len(large.secrets))]
		inside := secret.Start + large.random.IntN(secret.End-secret.Start)
		limit := 1 + large.random.IntN(200)
		large.wantPage(t, m, inside, limit)
		large.wantPage(t, m, inside-limit, limit)
	}
	for limit := 1; limit < 30; limit += 4 {
		large.wantPage(t, m, -limit, limit)
	}
}

func TestAPageFarIntoASecretBlockOfASmallFileIsMasked(t *testing.T) {
	line := cryptorand.Text()
	content := []byte("password: |\n" + strings.Repeat("  "+strings.Repeat(line, 20)+"\n", 200))
	for _, offset := range []int{-100, len(content) - 100} {
		if got := showAll(pageOf(testMasker(t), content, offset, 100)); bytes.Contains(got, []byte(line)) {
			t.Errorf("offset %d shows %q", offset, got)
		}
	}
}

func TestWideTextIsMaskedInItsOwnEncoding(t *testing.T) {
	m := testMasker(t)
	password := cryptorand.Text()
	filler := strings.Repeat("a = 1\r\n", 20_000)
	for _, e := range wideEncodings {
		content := []byte(e.encodeASCII(filler + "password = " + password + "\r\n"))
		want := e.encodeASCII(filler + "password = " + m.Of(password) + "\r\n")
		for _, offset := range []int{len(filler) * e.width, len(filler)*e.width - 1} {
			got := showAll(pageOf(m, content, offset, len(content)))
			if string(got) != want[offset:] {
				t.Errorf("%v from %d: the page is %q, want the mask", e, offset, got)
			}
		}
	}
}

func TestAPrivateKeyInDERIsMaskedAndWhatIsPublicIsNot(t *testing.T) {
	must := func(der []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return der
	}
	edPublic, edKey, edErr := ed25519.GenerateKey(nil)
	ecKey, ecErr := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	rsaKey, rsaErr := rsa.GenerateKey(cryptorand.Reader, 1024)
	must(nil, errors.Join(edErr, ecErr, rsaErr))
	m := testMasker(t)

	for name, key := range map[string][]byte{
		"PKCS #8": must(x509.MarshalPKCS8PrivateKey(edKey)),
		"SEC 1":   must(x509.MarshalECPrivateKey(ecKey)),
		"PKCS #1": x509.MarshalPKCS1PrivateKey(rsaKey),
	} {
		content := []byte("\x01\x02" + string(key) + "\x03")
		if got, want := string(showAll(pageOf(m, content, 0, 4096))), "\x01\x02"+m.Of(string(key))+"\x03"; got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
		if got := showAll(pageOf(m, content, 30, 10)); len(got) > 0 {
			t.Errorf("%s: a page in its middle shows %q", name, got)
		}
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	for name, public := range map[string][]byte{
		"certificate": must(x509.CreateCertificate(cryptorand.Reader, template, template, edPublic, edKey)),
		"request":     must(x509.CreateCertificateRequest(cryptorand.Reader, &x509.CertificateRequest{}, edKey)),
		"public key":  x509.MarshalPKCS1PublicKey(&rsaKey.PublicKey),
	} {
		if keys := mask.DERKeys(public); len(keys) > 0 {
			t.Errorf("a %s is taken for a private key at %v", name, keys)
		}
	}
}

func TestAMaskedErrorKeepsItsCodeAndEffectAndHoldsNoSecret(t *testing.T) {
	noKey := NewMasks(func() ([]byte, error) { return nil, errors.New("no key") })
	m := messageMask{snapshot: &Snapshot{Rules: new(policy.DefaultRules()), Masks: noKey}}
	password := cryptorand.Text()
	got := m.error(fault.Unknown("the node said: %w", errors.New("password="+password)))
	if !strings.HasPrefix(got.Error(), "outcome_unknown: the node said: password=[secret:") {
		t.Errorf("got %q, want the same words with a mask", got)
	}
	if fault.EffectOf(got) != fault.UnknownEffect {
		t.Errorf("got the effect %v, want the unknown one", fault.EffectOf(got))
	}
	for cause := got; cause != nil; cause = errors.Unwrap(cause) {
		if strings.Contains(cause.Error(), password) {
			t.Errorf("unwrapping gives %q", cause)
		}
	}
}

func TestShownMasksBelongToOneCallerAndNodeAndAreBounded(t *testing.T) {
	var shown shownSecrets
	me := Caller{Endpoint: "me"}
	web := &sshx.Node{ID: "web", Address: "a.invalid"}
	first := mask.Secret{Mask: "first", Value: "1"}
	shown.add(me, web, "the file f", first)
	if got, err := shown.find(me, web, first.Mask); err != nil || got.value != first.Value {
		t.Fatalf("got %+v, %v, want the value", got, err)
	}
	wantUnknown := func(why string, caller Caller, n *sshx.Node, masked string) {
		t.Helper()
		if _, err := shown.find(caller, n, masked); !fault.Is(err, fault.UnknownMask) {
			t.Errorf("%s: got %v, want unknown_mask", why, err)
		}
	}
	wantUnknown("another caller", Caller{Endpoint: "you"}, web, first.Mask)
	wantUnknown("another node", me, &sshx.Node{ID: "db", Address: web.Address}, first.Mask)
	wantUnknown("another host under that ID", me, &sshx.Node{ID: "web", Address: "b.invalid"}, first.Mask)

	shown.add(me, web, "", mask.Secret{Mask: "twice", Value: "1"})
	shown.add(me, web, "", mask.Secret{Mask: "twice", Value: "2"})
	wantUnknown("two values", me, web, "twice")

	for i := range maxShownMemory / shownOverhead {
		shown.add(me, web, "", mask.Secret{Mask: fmt.Sprint(i), Value: "v"})
	}
	wantUnknown("long ago", me, web, first.Mask)
}
