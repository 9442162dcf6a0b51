package command

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/internal/base/order"
	"xops/internal/base/shellquote"
	"xops/sshx"
)

const maxEnvBytes = 64 << 10 // of all names and values together

var variableName = lazy.Compile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (r request) hasEnv() bool { return len(r.Env) > 0 }

// validateEnv refuses variables that env.sh cannot deliver. No error quotes a
// value, or a faulty name, which may hold one.
func (r request) validateEnv(n *sshx.Node, m method) error {
	if !r.hasEnv() {
		return nil
	}
	if !r.hasPrologue() {
		return fault.New(fault.InvalidCommand, "interpreter %s cannot be given environment variables on %s; "+
			"use a Unix shell, such as sh", r.Shell.Interpreter, n.ID)
	}
	if m.mode == sudoSu {
		return fault.New(fault.InvalidCommand,
			"%s becomes root by su, whose terminal cannot carry environment variables; do without them or sudo", n.ID)
	}
	size := 0
	for name, value := range r.Env {
		switch {
		case !variableName.MatchString(name):
			return fault.New(fault.InvalidCommand,
				"the name of an environment variable takes letters, digits and _, and starts with no digit; rename it")
		case name == markVariable || strings.HasPrefix(name, "xops_"):
			return fault.New(fault.InvalidCommand, "XOps uses %s and xops_* itself; rename the variable", markVariable)
		case strings.ContainsRune(value, 0):
			return fault.New(fault.InvalidCommand,
				"an environment variable cannot hold a NUL character; pass such data as stdin")
		}
		size += len(name) + len(value)
	}
	if size > maxEnvBytes {
		return fault.New(fault.InvalidCommand,
			"the environment variables take %d bytes, and the limit is %d; pass large data as stdin", size, maxEnvBytes)
	}
	return nil
}

// envLine is what env.sh reads.
func (r request) envLine() string {
	line := "export"
	for _, name := range slices.Sorted(maps.Keys(r.Env)) {
		line += " " + name + "=" + shellquote.Quote(r.Env[name])
	}
	return asciiOnly(printfEscapes.Replace(line)) + "\n"
}

// hideAll replaces each secret in said, the longest first, since it may hold another.
func hideAll(said string, secrets []string) string {
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, secret := range order.Sorted(secrets, longestFirst) {
		if secret != "" {
			said = strings.ReplaceAll(said, secret, "***")
		}
	}
	return said
}
