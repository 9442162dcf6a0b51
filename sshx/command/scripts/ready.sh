#!/bin/sh
# Usage: ready.sh MARK gate|open
# Announces that the shell which started this script is about to run the
# command. Shells use it when they cannot do all of this themselves.

# From here on, stderr belongs to the command.
announce "$1" stderr >&2

# A stop needs that shell's parent too: the field after its state.
if [ -r "/proc/$PPID/stat" ]; then
	read -r stat <"/proc/$PPID/stat"
	stat=${stat##*") "}
	stat=${stat#* }
	parent=${stat%% *}
else
	parent=$(($(ps -o ppid= -p "$PPID") + 0))
fi
announce "$1" ready "$PPID" "$parent" || exit

[ "$2" = open ] || gate "$1"
