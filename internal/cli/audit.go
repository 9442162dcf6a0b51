package cli

import (
	"context"
	"fmt"
	"os"

	"xops/internal/base/lazy"
	"xops/store"
)

// logFlags adds the flags that find the audit log, and returns what finds it
// after parsing. A misspelt name must not pass for an empty log.
func (f *flags) logFlags() func() (store.Log, error) {
	load := f.configFlag()
	var log store.Log
	f.StringVar(&log.Path, "log", "", "read this `FILE` and its rotated files; needs no configuration")
	f.StringVar(&log.OldDir, "old-dir", "", "also look for rotated files in this `DIR`, as for logrotate's olddir")
	return func() (store.Log, error) {
		if f.given("old-dir") {
			if _, err := os.ReadDir(log.OldDir); err != nil {
				return store.Log{}, Usagef("--old-dir: %w", err)
			}
		}
		if f.given("log") {
			if err := log.CheckExists(); err != nil {
				return store.Log{}, Usagef("--log: %w", err)
			}
			return log, nil
		}
		c, err := load()
		if err != nil {
			return store.Log{}, err
		}
		log.Path = c.AuditLog
		return log, nil
	}
}

func noteSkipped(env *Env, skipped []error) {
	for _, why := range skipped {
		printNote(env, "left out, since it is no audit log in plain text or gzip: %v", why)
	}
}

var hashForm = lazy.Compile(`^[0-9a-f]{64}$`)

// hashVar refuses an empty value too: an unset shell variable must not turn a
// check off.
func (f *flags) hashVar(hash *string, name, usage string) {
	f.Func(name, usage, func(value string) error {
		if !hashForm.MatchString(value) {
			return fmt.Errorf("use the 64 hex digits that `%s` printed after \"head:\"", f.Name())
		}
		*hash = value
		return nil
	})
}

// AuditVerify is `xops audit verify`.
func AuditVerify(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "audit verify", "",
		"Checks that no audit line or rotated file was changed, removed or reordered, and\n"+
			"prints the head hash. Keep that elsewhere: only with it does a cut or rewritten\n"+
			"end show. Exits 1 if the check fails.",
		"xops audit verify --head HASH_KEPT_YESTERDAY")
	findLog := f.logFlags()
	var from, kept string
	f.hashVar(&from, "from", "let the lines up to the one with this `HASH` be missing, as they were archived")
	f.hashVar(&kept, "head", "fail unless the log still holds this earlier head `HASH`")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	log, err := findLog()
	if err != nil {
		return err
	}
	verified, err := log.Verify(from, kept)
	noteSkipped(env, verified.Skipped)
	if err != nil {
		return err
	}
	if verified.Lines == 0 && from == "" {
		return fmt.Errorf("%s is missing or empty: nothing has been logged yet, or the log was removed", log.Path)
	}
	_, err = fmt.Fprintf(env.Stdout, "ok: %d lines\nhead: %s\n", verified.Lines, verified.Head)
	return err
}
