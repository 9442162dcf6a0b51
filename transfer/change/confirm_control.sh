#!/bin/sh
# What the gateway asks of a guard. Usage: PLACES NAME VERB [ARGUMENT...]
#
# A guard is a private directory NAME.UID in $TMPDIR or one of PLACES, and the
# process of confirm_watch.sh.
# One empty file in it is the state, and changes only by a rename:
#
#   armed.N --> armed.N+1     the gateway renews the time
#           --> confirmed     the gateway has logged in afresh
#           --> released      the gateway takes the change back itself
#           --> rolling_back  armed.N has stood for too long, or a step has failed
#                 --> rolled_back, rollback_failed
#
# Of two renames of one name only one succeeds, so all of these exclude each other.
# Every verb ends by printing "guard STATE", and what the rollback has printed.
#
# shellcheck disable=SC3065,SC3067 # every sh that we know has test -k and -O
places=$1
name=$2.$(id -u)
verb=$3
shift 3

answer() {
	echo "guard $1"
	exit
}

# is_safe PLACE wants it sticky, so that no other account can swap a directory
# there. A private TMPDIR may last for one login, and the guard must outlast all.
is_safe() {
	test "${1#/}" != "$1" && test -k "$1"
}

find_guard() {
	for place in "$TMPDIR" $places; do
		dir=$place/$name
		is_safe "$place" && test -d "$dir" && test ! -L "$dir" && test -O "$dir" && return
	done
	answer gone
}

# After a reboot, another process may have the watcher's number.
watcher_id() {
	echo "$1 $(cat /proc/sys/kernel/random/boot_id)"
}

watcher_lives() {
	read -r pid _ <"$dir/watcher" || return
	test "$(watcher_id "$pid")" = "$(cat "$dir/watcher")" && kill -0 "$pid" && ! grep -qs '^State:.Z' "/proc/$pid/status"
}

# find_armed sets armed to the state's file. A listing can miss a name that is
# being renamed, so it ends only on a sure answer.
find_armed() {
	for _ in 1 2 3 4 5 6 7 8 9; do
		for armed in "$dir"/armed.*; do
			test -e "$armed" && return
		done
	done
	return 1
}

# move_on renames armed.N to $1, or renews it. It fails once the guard is not armed.
move_on() {
	while find_armed; do
		mv "$armed" "$dir/${1:-armed.$((${armed##*.} + 1))}" && return
		test -e "$armed" && return 1
	done
	return 1
}

# The states are tried in the order in which they follow each other, so none is missed.
tell_state() {
	lives=yes
	watcher_lives || lives=
	if find_armed; then
		test "$lives" && answer armed
		answer orphaned
	fi
	if test -e "$dir/rolling_back"; then
		test "$lives" && answer rolling_back
		answer interrupted
	fi
	for state in confirmed released rolled_back rollback_failed; do
		if test -e "$dir/$state"; then
			test -e "$dir/lapsed" && state="$state lapsed"
			echo "guard $state"
			test ! -e "$dir/log" || head -c 65536 "$dir/log"
			exit
		fi
	done
	answer gone
}

# arm SECONDS SCRIPT
arm() {
	for place in "$TMPDIR" $places none; do
		test "$place" != none || answer no_room
		dir=$place/$name
		is_safe "$place" || continue
		mkdir -m 700 "$dir" || continue
		mkdir "$dir/kept" && printf '%s' "$2" >"$dir/watch" && true >"$dir/armed.0" && break
		rm -rf "$dir"
	done
	detach=$(command -v setsid || echo nohup)
	"$detach" sh "$dir/watch" "$dir" "$1" </dev/null >>"$dir/log" 2>&1 &
	watcher_id $! >"$dir/watcher"
}

# hold [KIND NUMBER PATH LINE]... adds lines to the plan of the rollback, after
# copying each path unless KIND is "call". A path must be "present" or "absent" if
# KIND says so, since SFTP may show other files than this shell. The renewal that
# follows shows that the lines were there before any rollback began.
hold() {
	while test $# -gt 0; do
		hold_one "$@" || answer cannot_hold
		shift 4
	done
	move_on
}

# drop NUMBER... takes lines out of the plan, unless the rollback has begun.
drop() {
	for number; do
		move_on && rm -f "$dir/kept/plan.$number"
	done
}

hold_one() {
	if test "$1" = call; then
		:
	elif test -e "$3" || test -L "$3"; then
		test "$1" != absent && cp -a -- "$3" "$dir/kept/$2" || return
	else
		test "$1" != present && true >"$dir/kept/$2.absent" || return
	fi
	printf '%s\n' "$4" >"$dir/kept/next" && mv "$dir/kept/next" "$dir/kept/plan.$2"
}

if test "$verb" = arm; then
	arm "$@"
	tell_state
fi
find_guard
case $verb in
hold) move_on && hold "$@" ;;
renew) move_on && drop "$@" ;;
confirm) move_on confirmed && rm -rf "$dir/kept" ;;
release) move_on released ;;
roll_back)
	drop "$@"
	if watcher_lives; then
		move_on rolling_back
	else
		move_on released
	fi
	;;
forget)
	# After a rollback that failed, the copies stay for the operator.
	for state in confirmed released rolled_back; do
		test -e "$dir/$state" && rm -rf "$dir" && answer gone
	done
	;;
esac
tell_state
