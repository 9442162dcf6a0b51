#!/bin/sh
# A test for find: succeeds, and says so, if the entry $1 is a protected path.
# The entry may have been reached by a relative path or through a link, so it is
# judged by where it really is. It follows check.sh.
#
# shellcheck disable=SC2154 # walk_find.go sets xops_protected: find's tests, one word a line

IFS=$xops_newline
set -f
xops_real=$(readlink -f -- "$1" 2>/dev/null) || xops_real=
if [ -n "$xops_real" ]; then
	# shellcheck disable=SC2086 # it is split into its lines, and nothing else
	xops_match=$(find "$xops_real" -prune \( $xops_protected \) -print 2>/dev/null)
	[ -n "$xops_match" ] || exit 1
elif [ -e "$1" ]; then
	xops_refuse link
else
	exit 1 # a link that leads nowhere
fi
printf '[left out: the protected path %s]\n' "$1" >&9
