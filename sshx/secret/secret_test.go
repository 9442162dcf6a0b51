package secret

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"xops/sshx/sshtest"
)

const hunter = `{"secret":"aHVudGVyMg=="` // hunter2

func helperStore(t *testing.T, script string) *Store {
	return &Store{Name: "vault", Type: "helper", Command: sshtest.Need(t, "sh"), Args: []string{"-c", script, t.TempDir()}}
}

func TestStoresGiveSecretsAndErrorsHoldNone(t *testing.T) {
	t.Setenv("TEST_db", "hunter2")
	pass := saved(t, "#!/bin/sh", `[ "$*" = "show xops/vault/db" ] && printf 'hunter2\nuser: deploy\n'`)
	os.Chmod(pass, 0o700)
	failing := func(message string) *Store {
		script := saved(t, "#!/bin/sh", "echo '"+message+"' >&2; exit 2")
		os.Chmod(script, 0o700)
		return &Store{Name: "vault", Type: "pass", Command: script}
	}
	slow := helperStore(t, "sleep 600 & wait")
	slow.Timeout = 50 * time.Millisecond
	for title, c := range map[string]struct {
		secret *Secret
		fails  string
	}{
		"env":                   {&Secret{&Store{Type: "env", Prefix: "TEST_"}, "db"}, ""},
		"env, unset":            {&Secret{&Store{Type: "env", Prefix: "TEST_"}, "web"}, "unset"},
		"file":                  {secretOf(t, "hunter2"), ""},
		"file of Notepad":       {secretOf(t, "\ufeffhunter2\r"), ""},
		"file, too long":        {secretOf(t, strings.Repeat("hunter2", 10000)), "64 KiB"},
		"file, outside":         {&Secret{&Store{Type: "directory", Path: t.TempDir()}, "../db"}, "leads out"},
		"pass":                  {&Secret{&Store{Name: "vault", Type: "pass", Command: pass}, "db"}, ""},
		"pass, missing":         {&Secret{&Store{Name: "vault", Type: "pass", Command: pass}, "web"}, "exit status 1"},
		"helper":                {&Secret{helperStore(t, `[ "$1 $(cat)" = 'get {"protocolVersion":1,"storeID":"vault","itemID":"db"}' ] && echo '`+hunter+`}'`), "db"}, ""},
		"helper, locked":        {&Secret{helperStore(t, `echo '{"code":"locked","message":"hunter2"}'; exit 1`), "db"}, "says locked"},
		"helper, odd code":      {&Secret{helperStore(t, `echo '{"code":"hunter2"}'`), "db"}, "not JSON"},
		"helper, not JSON":      {&Secret{helperStore(t, `echo hunter2; echo hunter2 >&2`), "db"}, "not JSON"},
		"helper, failing":       {&Secret{helperStore(t, `echo '`+hunter+`}'; exit 3`), "db"}, "exit status 3"},
		"helper, expired":       {&Secret{helperStore(t, `echo '`+hunter+`,"expiresAt":"2001-01-01T00:00:00Z"}'`), "db"}, "expired"},
		"pass, not there":       {&Secret{failing("Error: xops/vault/db is not in the password store."), "db"}, "pass insert"},
		"pass, no gpg key":      {&Secret{failing("+ echo hunter2\ngpg: decryption failed: No secret key"), "db"}, "No secret key"},
		"pass, locked":          {&Secret{failing("gpg: public key decryption failed: No pinentry"), "db"}, "unlock it"},
		"helper, denied":        {&Secret{helperStore(t, `echo 'hunter2: permission denied' >&2; exit 2`), "db"}, "Permission denied"},
		"helper, unknown cause": {&Secret{helperStore(t, `echo hunter2 >&2; exit 2`), "db"}, "withheld"},
		"helper, endless":       {&Secret{helperStore(t, `yes hunter2`), "db"}, "cannot be read"},
		"helper, silent":        {&Secret{slow, "db"}, "no answer within 50ms"},
	} {
		t.Run(title, func(t *testing.T) {
			got, err := c.secret.Read(t.Context())
			if c.fails == "" {
				if wantFault(t, err, ""); string(got) != "hunter2" {
					t.Errorf("got %q", got)
				}
			} else if wantFault(t, err, "credential_unavailable", c.fails); strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the secret is in %q", err)
			}
		})
	}
}

func TestASecretIsKeptOnlyForItsCacheTTL(t *testing.T) {
	for ttl, want := range map[time.Duration]string{0: "\n\n\n", time.Hour: "\n"} {
		store := helperStore(t, `echo >>"$0/runs"; echo '`+hunter+`}'`)
		store.CacheTTL = ttl
		for range 3 {
			_, err := (&Secret{store, "db"}).Read(t.Context())
			wantFault(t, err, "")
		}
		if runs, _ := os.ReadFile(filepath.Join(store.Args[2], "runs")); string(runs) != want {
			t.Errorf("with a TTL of %v the helper ran %d times", ttl, len(runs))
		}
	}
}

func TestReadersShareAHelperAndLeaveItAlone(t *testing.T) {
	store := helperStore(t, `echo >>"$0/runs"; until [ -e "$0/go" ]; do sleep 0.01; done; echo '`+hunter+`}'`)
	store.CacheTTL = time.Hour
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := (&Secret{store, "db"}).Read(gone); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	for range 50 {
		(&Secret{store, "db"}).Read(gone)
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		if got, err := (&Secret{store, "db"}).Read(t.Context()); string(got) != "hunter2" {
			t.Errorf("got %q, %v", got, err)
		}
	})
	os.WriteFile(filepath.Join(store.Args[2], "go"), nil, 0o600)
	wg.Wait()
	if runs, _ := os.ReadFile(filepath.Join(store.Args[2], "runs")); len(runs) > 2 {
		t.Errorf("the helper ran %d times", len(runs))
	}
}

func TestCheckFindsAMissingStore(t *testing.T) {
	gone := filepath.Join(t.TempDir(), "gone")
	for store, ok := range map[*Store]bool{
		helperStore(t, "exit 1"): true, {Type: "env"}: true, {Type: "directory", Path: t.TempDir()}: true,
		{Type: "helper", Command: gone}: false, {Type: "directory", Path: gone}: false,
	} {
		if err := store.Check(); (err == nil) != ok {
			t.Errorf("%s: %v", store.Type, err)
		}
	}
}
