#!/bin/sh
# Usage: raised.sh MARK all|BYTES PROGRAM...
# The first thing to run as root. With "all", PROGRAM gets stdin as it is.
# Otherwise stdin is a terminal, and PROGRAM gets that many bytes of it.

announce "$1" root || exit
xops_bytes=$2
shift 2
[ "$xops_bytes" = all ] && exec "$@"

# Nobody is at the terminal to quit a pager. Its hang-up would end leftover
# children or, when XOps shuts down, the command.
export PAGER=cat
trap '' HUP

[ "$xops_bytes" = 0 ] && exec "$@" </dev/null

# A raw terminal has no end of input, but a pipe has.
dd bs=1 count="$xops_bytes" 2>/dev/null | "$@"
