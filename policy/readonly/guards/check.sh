#!/bin/sh
# The guards that run before a proven program. They are read by the account's
# own shell, which may be bash, dash, zsh, ksh or ash, and perhaps under set -eu.
#
# They tell the gateway what they find in records, which records.go reads. A
# record is one line in one write, so that nothing lands inside it. It goes to
# descriptor 9, which is the whole command's output, past every pipe.
#
# shellcheck disable=SC2154 # guard.go sets xops_nonce

xops_newline='
'
# sudo or doas while the guards of a program that runs by it are at work.
xops_by=

xops_record() {
	printf '\036%s%s\n' "$xops_nonce" "$1" >&9 || exit 125
}

# Usage: xops_refuse REASON. Ends the shell that would have started the program.
xops_refuse() {
	xops_record "r$1"
	exit 125
}

# Usage: xops_on COUNT CHECKS WORD...
# Runs CHECKS, which is text of our own, on all words but the first COUNT.
xops_on() {
	xops_checks=$2
	shift $(($1 + 2))
	[ $# -le 10000 ] || xops_refuse many
	eval "$xops_checks"
	xops_by=
}

xops_as() {
	if [ -n "$xops_by" ]; then "$xops_by" -n "$@"; else "$@"; fi
}

# No word may be an option, a file of arguments or an operator of find or test.
xops_operands() {
	for xops_word; do
		case $xops_word in
		-* | +* | @* | '(' | ')' | '!' | ,) xops_refuse option ;;
		esac
	done
}

# Usage: xops_without CHARACTERS WORD...
xops_without() {
	xops_set=$1
	shift
	for xops_word; do
		case $xops_word in
		*["$xops_set"]*) xops_refuse character ;;
		esac
	done
}

xops_identifiers() {
	for xops_word; do
		case $xops_word in
		[!A-Za-z0-9_]* | *[!A-Za-z0-9_.:@+-]* | '') xops_refuse character ;;
		esac
	done
}

xops_number() {
	case ${1#-} in
	*[!0-9]*) xops_refuse character ;;
	esac
}

# Usage: xops_paths REACH PATH...
# Reports each path as it is spelled and, if it has a link in it, where it
# leads. A path without links costs no process.
xops_paths() {
	xops_reach=$1
	shift
	for xops_path; do
		case $xops_path in
		# To a shell or to gawk, these are connections.
		/dev/tcp/* | /dev/udp/* | /dev/sctp/* | /inet/* | /inet[46]/*) xops_refuse device ;;
		/*) ;;
		*) xops_path=${PWD:-.}/$xops_path ;;
		esac
		xops_report "$xops_path"
		xops_link=$xops_path
		while [ "${xops_link#/}" != "$xops_link" ] && [ ! -L "$xops_link" ]; do
			xops_link=${xops_link%/*}
		done
		# Root may pass links that the account cannot see.
		if [ -z "$xops_link$xops_by" ]; then
			continue
		elif xops_real=$(xops_as readlink -f -- "$xops_path" 2>/dev/null); then
			xops_report "$xops_real"
		else
			xops_as test ! -e "$xops_path" 2>/dev/null || xops_refuse link
		fi
	done
}

xops_report() {
	# A newline would end the record, and a test of a very long path fails whatever is there.
	case $1 in
	*"$xops_newline"*) xops_refuse name ;;
	esac
	[ ${#1} -le 1000 ] || xops_refuse name
	xops_record "p$xops_reach$1"
	# The gateway's answer would come too late for a device or a pipe, on which reading acts.
	if [ "$xops_reach" = c ] && [ "$1" != /dev/null ] && { [ -b "$1" ] || [ -c "$1" ] || [ -p "$1" ]; }; then
		xops_refuse device
	fi
}

xops_no_directories() {
	for xops_word; do
		xops_as test ! -d "$xops_word" || xops_refuse directory
	done
}

xops_record s
