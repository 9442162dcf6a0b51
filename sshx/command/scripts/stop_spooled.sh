#!/bin/sh
# Usage: stop_spooled.sh ID STOP
# Ends a shielded command with the script STOP, which is stop.sh, or keeps it from
# ever starting. It succeeds if the command is then not running.

# shellcheck disable=SC2034,SC2154

xops_id=$1

make_void() {
	mkdir "$xops_spool.void"
}

in_any_place has_spool || in_any_place has_void || in_any_place make_void
in_any_place has_spool || exit 0
cd "$xops_spool" || exit 0
noted pid || sleep 1
noted exit && exit 0
noted pid || exit 0
/bin/sh -c "$2" sh "$xops_a" "$xops_b" 5 "$xops_id" shielded
[ $? != 4 ]
