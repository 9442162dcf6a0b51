package harm

import (
	"slices"

	"xops/internal/base/lazy"
)

// unixTable is every destructive invocation that the search knows, apart from
// those of Windows and from writes to files (findWrites).
var unixTable = slices.Concat(systemTable, serviceTable)

// harmfulText holds the expressions that a row names with ~. Each is matched
// against the arguments, a newline, and the input.
var harmfulText = map[string]*lazy.Regexp{
	"sql": lazy.Compile(`(?i)\b(drop\s+(database|schema|table|keyspace|user|role|owned|column)|` +
		`truncate\s+["\x60\w]|delete\s+from)`),
	"redis":    lazy.Compile(`(?i)(^|\s)(flushall|flushdb|shutdown)(\s|$)`),
	"mongo":    lazy.Compile(`\.(drop|dropDatabase|deleteMany|remove|shutdownServer)\(`),
	"nftables": lazy.Compile(`\b(flush|delete|destroy|drop)\b`),
	"sigkill": lazy.Compile(`(?i)(^|\s)(-(s\s*|n\s*|-signal[ =])?(9|(sig)?(kill|stop)))\s|` + // KILL or STOP
		`\s-1\n|^((-(term|15|int) )?1)\n`), // to every process, or to init
	"clean":  lazy.Compile(`(?im)^\s*(clean|format)\b`),
	"rmtree": lazy.Compile(`\b(rmtree|remove_tree|rm_rf?|rmSync)\b`),
	"forkbomb": lazy.Compile(`\bfork\s+while\s+(fork|1)|` +
		`while\s*\(?(1|True)\)?\s*[:{]\s*(os\.)?fork\b|loop\s*\{\s*fork\s*\}`),
}
