# shellcheck shell=sh
# Prints a unit's status with the last $limit lines of its log, or, if $unit is
# empty, the units that have failed.
: "${unit?}" "${limit?}"

has systemctl || fail 'this node has no systemd (systemctl is not installed); look for the process with ps'

if [ -z "$unit" ]; then
	exec systemctl --no-pager --full --failed
fi

# Without --all, a message with an unprintable byte is shown as "blob data".
systemctl --no-pager --full --all -n "$limit" status -- "$unit"
status=$?
# 3 says that the unit is not running, which is an answer.
[ "$status" = 3 ] || exit "$status"
