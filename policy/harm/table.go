package harm

import (
	"regexp"
	"slices"
)

// unixTable is every destructive invocation that the search knows, apart from
// those of Windows and from writes to files (findWrites).
var unixTable = slices.Concat(systemTable, serviceTable)

// harmfulText holds the expressions that a row names with ~. Each is matched
// against the arguments, a newline, and the input.
var harmfulText = map[string]*regexp.Regexp{
	"sql": regexp.MustCompile(`(?i)\b(drop\s+(database|schema|table|keyspace|user|role|owned|column)|` +
		`truncate\s+["\x60\w]|delete\s+from)`),
	"redis":    regexp.MustCompile(`(?i)(^|\s)(flushall|flushdb|shutdown)(\s|$)`),
	"mongo":    regexp.MustCompile(`\.(drop|dropDatabase|deleteMany|remove|shutdownServer)\(`),
	"nftables": regexp.MustCompile(`\b(flush|delete|destroy|drop)\b`),
	"sigkill": regexp.MustCompile(`(?i)(^|\s)(-(s\s*|n\s*|-signal[ =])?(9|(sig)?(kill|stop)))\s|` + // KILL or STOP
		`\s-1\n|^((-(term|15|int) )?1)\n`), // to every process, or to init
	"clean":  regexp.MustCompile(`(?im)^\s*(clean|format)\b`),
	"rmtree": regexp.MustCompile(`\b(rmtree|remove_tree|rm_rf?|rmSync)\b`),
	"forkbomb": regexp.MustCompile(`\bfork\s+while\s+(fork|1)|` +
		`while\s*\(?(1|True)\)?\s*[:{]\s*(os\.)?fork\b|loop\s*\{\s*fork\s*\}`),
}
