#!/bin/sh
# Functions that are sent in front of the scripts that take a MARK.
#
# A script that goes on to start the caller's command names its variables
# xops_*, since assigning one that the account exports would change its value
# for the command.

# announce MARK EVENT [PID PARENT] tells XOps how far the start has come. The
# line is put together here, so an echo or a trace of the script is not taken
# for it.
announce() {
	printf '%s:%s:%s:%s\n' "$1" "$2" "${3:-0}" "${4:-0}"
}

# gate MARK waits until XOps sends MARK on a line of its own. It discards the
# lines before that, which were meant for start-up files. If the input ends
# first, XOps has given up, and nothing may start.
gate() {
	while IFS= read -r xops_line; do
		[ "$xops_line" = "$1" ] && return
	done
	exit 1
}
