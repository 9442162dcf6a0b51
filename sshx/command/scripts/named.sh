#!/bin/sh
# Usage: named.sh MARK PROMPT USER CWD none|stdin|stream PROGRAM...
# Runs PROGRAM by sudo with no shell between them, for a sudoers that allows
# only named commands. PROMPT is empty if XOps has no password, and USER
# for root.
#
# Nothing of ours runs as root here, so the last sudo cannot tell us whether it
# will ask for a password. That is found out first. No sudo is started by exec,
# since it remembers a password only for children of the same parent.

xops_mark=$1
xops_prompt=$2
xops_user=$3
xops_cwd=$4
xops_input=$5
shift 5

set -- -- "$@"
[ -z "$xops_user" ] || set -- -u "$xops_user" "$@"

# By a relative entry of PATH, a file in CWD could pass for sudo and get the password.
xops_sudo=$(command -v sudo) || xops_sudo=/usr/bin/sudo

if ! cd "${xops_cwd:-.}"; then
	announce "$xops_mark" cwd
	exit 1
fi

refuse() {
	echo "the account is not allowed to run this command as ${xops_user:-root}"
	exit 1
}

if [ -n "$xops_prompt" ]; then
	"$xops_sudo" -S -p "$xops_prompt" -v || exit
	if ! "$xops_sudo" -n -l >/dev/null 2>&1; then
		# sudo remembers no password, and every rule needs one.
		announce "$xops_mark" again
		"$xops_sudo" -S -p "$xops_prompt" -l "$@" >/dev/null || refuse
		announce "$xops_mark" last || exit
		"$xops_sudo" -S -p "$xops_prompt" "$@"
		exit
	fi
fi

"$xops_sudo" -n -l "$@" >/dev/null || refuse
announce "$xops_mark" ready || exit
[ "$xops_input" = none ] && exec </dev/null
[ "$xops_input" = stream ] && exec 2>/dev/null
"$xops_sudo" -n "$@"
exit
