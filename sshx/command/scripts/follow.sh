#!/bin/sh
# Usage: follow.sh ID OFFSET void|seen
# Prints a shielded command's output from byte OFFSET on, and then how it ended.
# With "void", the command was not seen to start. If it has not, it never will.

# shellcheck disable=SC2154,SC3013

xops_id=$1
wanted=$2
export LC_ALL=C
umask 077
exec 2>/dev/null
cd / || exit

# runs SUFFIX looks for a process of the shield. The brackets keep grep from
# finding itself.
runs() {
	if [ -r "/proc/$$/cmdline" ]; then
		grep -q "shield[-]$xops_id$1" /proc/[0-9]*/cmdline
	else
		# shellcheck disable=SC2009
		ps -A -ww -o args= | grep -q "shield[-]$xops_id$1"
	fi
}

make_void() {
	mkdir "$xops_spool.void"
}

# Prints for how many seconds the machine, or the container, has been up.
uptime_seconds() {
	read -r up _ </proc/uptime || return
	up=${up%.*}
	read -r stat </proc/1/stat
	# shellcheck disable=SC2086
	set -- ${stat##*") "}
	init=$((${20:-0} / 100))
	[ "$init" -le "$up" ] || init=0
	echo $((up - init))
}

# find_part sets next to the part that follows the open one, or else to the one
# that holds the wanted byte.
find_part() {
	next=
	for name in out.*; do
		offset=${name#out.}
		[ "$offset" -gt "$part" ] || continue
		if [ -z "$next" ]; then
			next=$offset
		elif [ "$next" -le "$wanted" ]; then
			[ "$offset" -gt "$next" ] && [ "$offset" -le "$wanted" ] && next=$offset
		elif [ "$offset" -lt "$next" ]; then
			next=$offset
		fi
	done
}

open_part() {
	part=$next
	exec 3<"out.$part"
	skip=0
	if [ "$wanted" -gt "$part" ]; then
		skip=$(($(wc -c <"out.$part")))
		[ "$skip" -le $((wanted - part)) ] || skip=$((wanted - part))
		[ "$skip" = 0 ] || dd bs="$skip" count=1 <&3 >/dev/null || exit
	fi
	outer at $((part + skip))
}

# A part is whole once the next exists, so that is looked for first.
print_output() {
	while :; do
		find_part
		[ "$part" = -1 ] || cat <&3 || exit
		[ -n "$next" ] || return 0
		open_part
	done
}

pause() {
	ticks=$((ticks + 1))
	# This write ends the script when the link is lost.
	[ $((ticks % 10)) = 1 ] && { outer alive || exit; }
	[ "$ticks" -lt 100 ] && sleep 0.1 && return
	sleep 1
}

report_end() {
	code=$xops_a
	signal=$xops_b
	# The last of the output is still on its way to the spool. That can take until
	# the shield has given up a silent link.
	ticks=0
	until [ -e closed ] || { [ "$ticks" -ge 10 ] && has_exit_line; } || [ "$ticks" -ge 110 ]; do
		print_output
		pause
	done
	[ -e closed ] && outer closed
	print_output
	[ -e broken ] && outer broken
	noted timeout && outer timeout "$xops_a"
	outer exit "$code" "$signal"
	exit
}

has_exit_line() {
	grep -q "$xops_id exit " out.*
}

is_in_spool() {
	[ . -ef "$xops_spool" ]
}

follow_spool() {
	part=-1
	named=false
	while is_in_spool; do
		if noted pid; then
			$named || outer process "$xops_a" "$xops_b"
			named=true
		fi
		noted exit && report_end
		print_output
		[ $((ticks % 10)) = 0 ] && { runs || noted exit || break; }
		pause
	done
}

ticks=0
voided=0
while :; do
	if in_any_place has_spool; then
		cd "$xops_spool" || continue
		follow_spool
		# A shield that has met a void takes its spool away.
		is_in_spool || continue
		noted exit && report_end
		print_output
		outer exit lost
		exit
	elif [ "$3$voided" = void0 ]; then
		voided=no
		in_any_place has_void || in_any_place make_void && voided=yes
	elif runs -run; then
		# The command has cleared the place of its spool.
		voided=no
		pause
	else
		# Its shield may be about to make the spool anew.
		runs && sleep 1
		in_any_place has_spool && continue
		outer absent "$voided" "$(uptime_seconds)"
		exit
	fi
done
