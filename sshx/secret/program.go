package secret

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"xops/internal/base/subprocess"
)

const (
	helperProtocol = 1
	maxOutputBytes = 2 * MaxBytes // room for a secret in base64
	gpgOptions     = "PASSWORD_STORE_GPG_OPTS"
)

func (s *Store) program() string { return cmp.Or(s.Command, "pass") }

func (s *Secret) askPass(ctx context.Context) (fetched, error) {
	name := cmp.Or(s.Store.Prefix, "xops") + "/" + s.Store.Name + "/" + s.Item
	output, err := s.Store.run(ctx, nil, "show", name)
	if err != nil {
		return fetched{}, fmt.Errorf("`pass show %s` failed: %w", name, err)
	}
	return fetched{value: firstLine(output)}, nil
}

type helperQuestion struct {
	Version int    `json:"protocolVersion"`
	Store   string `json:"storeID"`
	Item    string `json:"itemID"`
}

// A helperAnswer leaves out the helper's message, which could hold anything.
type helperAnswer struct {
	Secret    []byte    `json:"secret"`
	ExpiresAt time.Time `json:"expiresAt"`
	Code      string    `json:"code"`
}

var helperCodes = []string{"not-found", "locked", "unavailable", "denied", "read-only"}

func (s *Secret) askHelper(ctx context.Context) (fetched, error) {
	question, err := json.Marshal(helperQuestion{Version: helperProtocol, Store: s.Store.Name, Item: s.Item})
	if err != nil {
		return fetched{}, err
	}
	output, runErr := s.Store.run(ctx, question, slices.Concat(s.Store.Args, []string{"get"})...)
	var answer helperAnswer
	parseErr := json.Unmarshal(output, &answer)
	switch {
	case slices.Contains(helperCodes, answer.Code):
		return fetched{}, fmt.Errorf("the helper says %s", answer.Code)
	case runErr != nil:
		return fetched{}, fmt.Errorf("the helper failed: %w", runErr)
	case parseErr != nil || answer.Code != "":
		return fetched{}, errors.New("the helper's answer is not JSON with a base64 secret")
	case !answer.ExpiresAt.IsZero() && answer.ExpiresAt.Before(time.Now()):
		return fetched{}, errors.New("it has expired")
	}
	return fetched{value: answer.Secret, expires: answer.ExpiresAt}, nil
}

// run returns what the store's program printed, also if it failed.
func (s *Store) run(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	var stdout boundedBuffer
	var stderr subprocess.Tail
	cmd := subprocess.Command(ctx, s.program(), args...)
	cmd.Env = append(os.Environ(), gpgOptions+"="+os.Getenv(gpgOptions)+" --pinentry-mode=error")
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr

	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) { // it succeeded, and left an agent running
		return stdout.data, nil
	}
	if said := stderr.String(); strings.TrimSpace(said) != "" {
		err = fmt.Errorf("%w: %s", err, recogniseCause(said))
	}
	return stdout.data, err
}

// knownCauses are what pass, gpg, shells and the clients of vaults say when they
// fail, the most telling first. A program's stderr can hold the secret, as a
// script's trace does, so only the words of this table are ever shown.
var knownCauses = []struct{ phrase, meaning string }{
	{"is not in the password store", "add it with `pass insert`"},
	{"password store is empty", "run `pass init` as the gateway's user, or set PASSWORD_STORE_DIR"},
	{"No pinentry", "the gpg key is locked; unlock it in gpg-agent first, since XOps never prompts"},
	{"Inappropriate ioctl for device", "it wants a terminal to prompt on; unlock the store first"},
	{"Bad passphrase", "the gpg key could not be unlocked"},
	{"No secret key", "the gateway's user lacks the gpg key, or it is locked"},
	{"decryption failed", "check the gpg key of the gateway's user"},
	{"no valid OpenPGP data", "the item's file is damaged"},
	{"/dev/tty", "it wants a terminal to prompt on; unlock the store first"},
	{"command not found", "a program that it needs is not on the gateway's PATH"},
	{"No such file or directory", "a file that it needs is missing"},
	{"Permission denied", "the gateway's user lacks a right"},
	{"Access denied", "the gateway's user lacks a right"},
	{"Connection refused", "its service cannot be reached"},
	{"no such host", "its service cannot be reached"},
	{"timed out", "its service does not answer"},
	{"not signed in", "sign in as the gateway's user"},
	{"not logged in", "log in as the gateway's user"},
	{"unauthorized", "log in as the gateway's user"},
	{"expired", "renew its login or key"},
	{"sealed", "unseal the vault"},
	{"locked", "unlock the store first, since XOps never prompts"},
	{"not found", "the item, or a program that it needs, is missing"},
}

func recogniseCause(stderr string) string {
	stderr = strings.ToLower(stderr)
	for _, cause := range knownCauses {
		if strings.Contains(stderr, strings.ToLower(cause.phrase)) {
			return fmt.Sprintf("it says %q (%s)", cause.phrase, cause.meaning)
		}
	}
	return "its message is withheld, since it could hold the secret (run it as the gateway's user to see it)"
}

// A boundedBuffer fails the write that would take it past maxOutputBytes.
type boundedBuffer struct{ data []byte }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxOutputBytes {
		return 0, errors.New("the output is too long")
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
