#!/bin/sh
# guard.sh DIR COMMAND...
#
# Runs the demo's gateway for as long as standard input is open, then stops it
# and removes DIR. The demo holds the other end, which the kernel closes however
# the demo ends, even by SIGKILL.

dir=$1
shift

# Ctrl-C or a hang-up reaches us too. It must end the read below, not the script.
trap : HUP INT QUIT TERM

"$@" </dev/null &
gateway=$!

# The demo reads the gateway's stderr, and must see its end if the gateway fails.
exec 2>/dev/null

read -r _
trap '' HUP INT QUIT TERM
kill "$gateway"
wait "$gateway"
rm -rf -- "$dir"
