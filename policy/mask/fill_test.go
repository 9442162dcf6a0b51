package mask

import (
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A sample is a text with placeholders such as {{password}}, which fill replaces
// by made-up values. Those named pub_*, begin_* and end_* are not secrets.
type sample struct {
	Name string
	Text string
	Keep []string

	secrets []string
}

var sampleFiles = []string{"secrets.jsonl", "secrets-more.jsonl"}

func readSamples(t testing.TB, seed uint64, files ...string) []sample {
	t.Helper()
	f := newMaker(seed)
	var samples []sample
	for _, file := range files {
		content, err := os.ReadFile("../../testdata/" + file)
		if err != nil {
			t.Fatal(err)
		}
		for row := range strings.Lines(string(content)) {
			var s sample
			if err := json.Unmarshal([]byte(row), &s); err != nil {
				t.Fatalf("%s: %v", row, err)
			}
			s.Text, s.secrets = f.fill(s.Text)
			samples = append(samples, s)
		}
	}
	return samples
}

// A maker makes up values.
type maker struct {
	*rand.Rand
}

func newMaker(seed uint64) maker {
	return maker{Rand: rand.New(rand.NewPCG(seed, 0))}
}

var (
	placeholder     = regexp.MustCompile(`\{\{([a-z][a-z0-9_]*)\}\}`)
	bodyPlaceholder = regexp.MustCompile(`\{\{(\w+_body)\}\}`)
)

// fill returns the filled text and its secrets. A line with a body is repeated for each line of that.
func (f maker) fill(text string) (string, []string) {
	var secrets, filled []string
	values := func(name string) []string {
		made := f.values(name)
		if !hasAnyPrefix(name, "pub_", "begin_", "end_") {
			secrets = append(secrets, made...)
		}
		return made
	}
	for row := range strings.SplitSeq(text, "\n") {
		rows := []string{row}
		if body := bodyPlaceholder.FindStringSubmatch(row); body != nil {
			rows = nil
			for _, value := range values(body[1]) {
				rows = append(rows, strings.ReplaceAll(row, body[0], value))
			}
		}
		for _, row := range rows {
			filled = append(filled, placeholder.ReplaceAllStringFunc(row, func(match string) string {
				if match == "{{n}}" {
					return strconv.Itoa(len(filled) + 1)
				}
				return strings.Join(values(strings.TrimSuffix(strings.Trim(match, "{}"), "_escaped")), `\n`)
			}))
		}
	}
	return strings.Join(filled, "\n"), secrets
}

var labels = map[string]string{
	"rsa": "RSA " + privateLabel, "ec": "EC " + privateLabel, "pkcs8": privateLabel,
	"encrypted": "ENCRYPTED " + privateLabel, "openssh": "OPENSSH " + privateLabel,
	"pgp": "PGP " + privateLabel + " BLOCK", "cert": "CERTIFICATE", "csr": "CERTIFICATE REQUEST",
	"public": "PUBLIC KEY", "pgp_public": "PGP PUBLIC KEY BLOCK",
}

// recipes write a value as fixed text and runs such as <a12>: 12 bytes of an alphabet, or in base64 for b.
var recipes = map[string]string{
	"hex12": "<h12>", "hex32": "<h32>", "hex40": "<h40>", "hex64": "<h64>", "alnum32": "<a32>", "id": "<a24>",
	"iv": "<H32>", "gpg_id": "<H40>", "uuid": "<h8>-<h4>-4<h3>-a<h3>-<h12>", "fingerprint": "<a43>",
	"base64_16": "<b16>", "base64_32": "<b32>", "base64_64": "<b64>", "aws_secret": "<b30>",
	"symbol_password": "<a4><s1><a5><s1><a4>", "url_password": "<a4>%40<a5>%2F<a4>", "django_key": "<j50>",
	"totp_seed": "<B32>", "aws_key_id": "AKIA<B16>", "aws_temp_key_id": "ASIA<B16>",
	"jwt": "eyJ<u33>.eyJ<u40>.<u43>", "github_token": "ghp_<a36>", "github_pat": "github_pat_<a22>_<a59>",
	"gitlab_token": "glpat-<u20>", "gitlab_runner": "glrt-<u20>", "slack_token": "xoxb-<d12>-<d13>-<a24>",
	"slack_hook": "T<B8>/B<B10>/<a24>", "stripe_key": "sk_live_<a24>", "google_key": "AIza<u35>",
	"openai_key": "sk-proj-<u156>", "anthropic_key": "sk-ant-api03-<u93>AA", "npm_token": "npm_<a36>",
	"sendgrid_key": "SG.<u22>.<u43>", "vault_token": "hvs.<u95>", "hf_token": "hf_<l34>",
	"telegram_token": "7<d9>:AA<u33>", "kubeadm_token": "<k6>.<k16>", "age_key": "AGE-SECRET-KEY-1<B58>",
	"crypt_hash": "$6$<c16>$<c86>", "yescrypt_hash": "$y$j9T$<c22>$<c43>", "bcrypt_hash": "$2y$10$<c53>",
	"apr1_hash": "$apr1$<c8>$<c22>", "argon2_hash": "$argon2id$v=19$m=65536,t=3,p=4$<a22>$<a43>",
	"mysql_hash": "*<H40>", "ssha_hash": "{SSHA}<b24>", "scram_hash": "SCRAM-SHA-256$4096:<b16>$<b32>:<b32>",
	"ed25519": "AAAAC3NzaC1lZDI1NTE5AAAAI<a43>", "rsa": "AAAAB3NzaC1yc2EAAAADAQABAAABAQ<a342>",
}

var alphabets = map[byte]string{
	'a': alnums, 'u': alnums + "-_", 'c': alnums + "./", 'h': digits + "abcdef", 'H': digits + "ABCDEF",
	'B': uppers + "234567", 'd': digits, 'l': lowers + uppers, 'k': lowers + digits, 's': "!#%&*@^+?",
	'j': lowers + digits + "!@#$%^&*(-_=+)",
}

var run = regexp.MustCompile(`<\w\d+>`)

func (f maker) cook(recipe string) string {
	return run.ReplaceAllStringFunc(recipe, func(match string) string {
		size, _ := strconv.Atoi(match[2 : len(match)-1])
		if match[1] == 'b' {
			return encode(f.bytes(size))
		}
		alphabet := alphabets[match[1]]
		made := make([]byte, size)
		for i := range made {
			made[i] = alphabet[f.IntN(len(alphabet))]
		}
		return string(made)
	})
}

func (f maker) bytes(size int) string {
	made := make([]byte, size)
	for i := range made {
		made[i] = byte(f.Uint32())
	}
	return string(made)
}

func (f maker) words(count int) []string {
	words := strings.Fields("summer winter dragon monkey falcon orange tiger pepper")
	f.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
	return words[:count]
}

func encode(text string) string {
	return base64.StdEncoding.EncodeToString([]byte(text))
}

func wrap(data string, width int) []string {
	var rows []string
	for row := range slices.Chunk([]byte(encode(data)), width) {
		rows = append(rows, string(row))
	}
	return rows
}

func (f maker) values(name string) []string {
	switch name {
	case "key_body", "pub_body":
		return wrap("\x30\x82\x04"+f.bytes(260), pemWidth)
	case "ec_body":
		return wrap("\x30\x77\x02\x01\x01\x04\x20"+f.bytes(114), pemWidth)
	case "openssh_body":
		return wrap("openssh-key-v1\x00\x00\x00\x00\x04none\x00\x00\x00\x04none"+f.bytes(211), openSSHWidth)
	case "raw_body", "pub_raw_body":
		return wrap(f.bytes(240), pemWidth)
	}
	return []string{f.value(name)}
}

func (f maker) value(name string) string {
	edge, kind, _ := strings.Cut(name, "_")
	if edge == "begin" || edge == "end" {
		return "-----" + strings.ToUpper(edge) + " " + labels[kind] + "-----"
	}
	switch name {
	case "password":
		return f.cook("<a" + strconv.Itoa(12+f.IntN(11)) + ">")
	case "weak_password":
		return f.words(1)[0] + strconv.Itoa(2015+f.IntN(12))
	case "word_password":
		return strings.Join(f.words(2), "")
	case "passphrase":
		return strings.Join(f.words(4), " ")
	case "base64_password":
		return encode(f.value("password"))
	case "basic_auth":
		return encode("deploy:" + f.value("password"))
	case "base64_pem":
		text, _ := f.fill("{{begin_rsa}}\n{{key_body}}\n{{end_rsa}}\n")
		return encode(text)
	case "pub_base64_pem":
		text, _ := f.fill("{{begin_cert}}\n{{pub_body}}\n{{end_cert}}\n")
		return encode(text)
	}
	recipe, found := recipes[strings.TrimPrefix(name, "pub_")]
	if !found {
		panic("no recipe for " + name)
	}
	return f.cook(recipe)
}
