#!/bin/sh
# Usage: stop.sh PID PARENT SECONDS TOKEN [shielded]
# Ends a command by TERM and, SECONDS later, by KILL. It may run as root.
# Exits with 0 if every process was seen to end, 3 if the command was not found
# and nothing was signalled, and 4 if a process survived.

pid=$1
parent=$2
seconds=$3
# Put together here, so that this script's own command line does not hold it.
mark=xops-$4
export LC_ALL=C

# Prints PID:PARENT:GROUP:SESSION for each process but zombies. kill -0 would
# count those, and would miss the processes that it may not signal.
#
# A process chooses its own name, which stands in brackets in its stat file.
# So the PID is taken from the file's name, and the other fields must be
# followed by more text than a name can hold.
process_table() {
	if [ -r "/proc/$$/stat" ]; then
		grep '' /proc/[0-9]*/stat 2>/dev/null |
			sed -En 's,^/proc/([0-9]+)/stat:.*\) [^Z] ([0-9]+) ([0-9]+) ([0-9]+) .{30}.*,\1:\2:\3:\4,p'
	else
		ps -A -o pid= -o state= -o ppid= -o pgid= |
			sed -En 's,^ *([0-9]+) +[^Z ][^ ]* +([0-9]+) +([0-9]+) *$,\1:\2:\3:0,p'
	fi
}

split_row() {
	row_pid=${1%%:*}
	row_session=${1##*:}
	middle=${1#*:}
	row_parent=${middle%%:*}
	middle=${middle#*:}
	row_group=${middle%%:*}
}

# contains LIST WORD
contains() {
	case " $1 " in
	*" $2 "*) return 0 ;;
	esac
	return 1
}

parent_is_sudo_or_su() {
	{ cat "/proc/$parent/comm" || ps -o comm= -p "$parent"; } 2>/dev/null | grep -Eq '(^|/)su(do[^/]*)?$'
}

# Prints the processes that have the mark in their environment or their
# command line. That finds a child whose parent has gone.
marked_processes() {
	grep -l -F "$mark" /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null |
		sed -E 's,^/proc/([0-9]+)/.*,\1,' | tr '\n' ' '
}

row_is_member() {
	[ "$row_group" = "$group" ] && return 0
	[ "$row_session" = "$group" ] && return 0
	# A process that has started a session of its own is left alone.
	[ "$row_session" = "$session" ] || return 1
	contains "$known" "$row_pid" || contains "$known" "$row_parent"
}

# Sets members to the command's live processes, and strays to those of them
# that a signal to the group does not reach.
find_members() {
	known=$members
	[ -n "$group" ] || known="$known $(marked_processes)"
	rows=$(process_table)
	[ -n "$rows" ] || exit 4
	# Each pass may find the children of those that the pass before found.
	while :; do
		previous=$members
		members=
		strays=
		for row in $rows; do
			split_row "$row"
			row_is_member || continue
			members="$members $row_pid"
			[ "$row_group" = "$group" ] || strays="$strays $row_pid"
		done
		[ "$members" = "$previous" ] && return
		known="$known $members"
	done
}

# end SIGNAL SECONDS exits as soon as no member is left.
end() {
	find_members
	[ -z "$group" ] || kill -s "$1" -- "-$group" || kill "-$1" "-$group"
	for stray in $strays; do
		kill -s "$1" "$stray"
	done
	sleep "$2" >/dev/null 2>&1 &
	timer=$!
	while kill -0 "$timer" 2>/dev/null; do
		find_members
		[ -n "$members" ] || exit 0
		sleep 0.1 2>/dev/null || sleep 1
	done
}

# The PID may have been given to another process since. Its parent tells.
row=$(process_table | grep "^$pid:$parent:") || exit 3
# A shielded command may be looked for after a reboot, when both could have been.
if [ -n "${5-}" ]; then
	{ cat "/proc/$parent/cmdline" || ps -ww -o args= -p "$parent"; } 2>/dev/null | grep -q "shield[-]$4" || exit 3
fi
split_row "$row"
session=$row_session

# The whole group is signalled only if it was made for this command. Any other
# could be the SSH server's own, as under Dropbear.
group=
if [ "$row_group" = "$pid" ]; then
	group=$pid
elif [ "$row_group" = "$parent" ] && parent_is_sudo_or_su; then
	group=$parent
fi

# To kill, the groups 0 and 1 mean "mine" and "everyone".
[ "$pid" -gt 1 ] || exit 3
[ "${group:-2}" -gt 1 ] || exit 3

members=$pid
end TERM "$seconds"
end KILL 2
exit 4
