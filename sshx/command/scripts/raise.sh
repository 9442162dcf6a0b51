#!/bin/sh
# Usage: raise.sh MARK open|gate|terminal PROGRAM...
# Runs as the account, and becomes sudo, doas or su. What XOps reads after
# "account" comes from that program, and not from a start-up file.

exec 2>&1
if [ "$2" = terminal ] && [ ! -t 0 ]; then
	announce "$1" no-terminal
	exit 1
fi
announce "$1" account || exit

# No line that was meant for a start-up file may be taken for a password.
[ "$2" = open ] || gate "$1"

shift 2
exec "$@"
