#!/bin/sh
# Usage: env.sh MARK PROGRAM...
# Takes from stdin a line that exports variables, and becomes PROGRAM. The
# values pass through builtins only, so no process has them as arguments.

set +x
announce "$1" env || exit
gate "$1"
IFS= read -r xops_line || exit

# Without a PATH, a printf that is not a builtin fails. The exports are tried in
# a subshell, since a read-only name would end this one without a word to XOps.
# shellcheck disable=SC2123
if xops_line=$(PATH=/dev/null && printf %b "$xops_line") && (eval "$xops_line") 2>/dev/null; then
	eval "$xops_line"
	shift
	exec "$@"
fi
announce "$1" bad-env
exit 1
