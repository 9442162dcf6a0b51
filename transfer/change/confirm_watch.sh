#!/bin/sh
# Rolls the node back once the guard in the directory $1 has not been renewed for
# $2 seconds, or when the gateway says so. confirm_control.sh describes the states.
# The plan is the files kept/plan.NUMBER, each of which calls a function below.
#
# shellcheck disable=SC2317 # those are called by the plan
dir=$1
seconds=$2

is_there() {
	test -e "$1" || test -L "$1"
}

# put_back PATH NUMBER gives the path what it held, in one step unless a
# directory is involved.
put_back() {
	test "$phase" = files || return 0
	if test -e "$dir/kept/$2.absent"; then
		rm -rf -- "$1"
		return
	fi
	temp=${1%/*}/${dir##*/}.tmp
	if ! cp -a -- "$dir/kept/$2" "$temp"; then
		rm -rf -- "$temp"
		return 1
	fi
	test -L "$temp" || sync "$temp" 2>/dev/null
	if test -d "$1" || test -d "$temp"; then
		# Without -T, which not every mv has, it would move into the directory.
		mv -fT -- "$temp" "$1" 2>/dev/null && return
		rm -rf -- "$1" || return
	fi
	mv -f -- "$temp" "$1"
}

# write_back PATH UID:GID MODE NUMBER is put_back into the file itself.
write_back() {
	test "$phase" = files || return 0
	if test -L "$1" || test ! -f "$1"; then
		put_back "$1" "$4"
		return
	fi
	# Only its owner or root can have changed these. They come first, so that the
	# old content never lies under a wider mode.
	if test -O "$1" || test "$(id -u)" = 0; then
		set_access "$1" "$2" "$3" || return
	fi
	cat <"$dir/kept/$4" >"$1" || return
	sync "$1" 2>/dev/null || true
}

# remove_dir PATH takes away a directory that was made, if it is empty.
remove_dir() {
	test "$phase" = files || return 0
	! is_there "$1" || rmdir -- "$1"
}

# set_access PATH UID:GID MODE
set_access() {
	test "$phase" = files || return 0
	test ! -L "$1" && chown -h -- "$2" "$1" && chmod -- "$3" "$1"
}

# run_as SECONDS USER PROGRAM [ARGUMENT...] takes an empty USER for this one.
run_as() {
	limit=$1
	user=$2
	shift 2
	if test "$user" && command -v sudo >/dev/null; then
		set -- sudo -n -H -u "$user" -- "$@"
	elif test "$user"; then
		set -- runuser -u "$user" -- "$@"
	fi
	if command -v timeout >/dev/null; then
		set -- timeout -k 5 "$limit" "$@"
	fi
	"$@"
}

# stop USER PROGRAM [ARGUMENT...] ends the step that may still be running.
stop() {
	test "$phase" != stop || run_as 30 "$@"
}

# undo SECONDS USER PROGRAM [ARGUMENT...] runs an undoCommand.
undo() {
	test "$phase" != commands || run_as "$@"
}

# First the running step ends. Then come the files in reverse order, and the commands
# in their own. A failure stops nothing, since what follows may let XOps in again.
roll_back() {
	outcome=rolled_back
	forwards=
	backwards=
	for plan in "$dir"/kept/plan.*; do
		test -e "$plan" || continue
		forwards="$forwards ${plan##*.}"
		backwards="${plan##*.} $backwards"
	done
	if test -z "$forwards"; then
		rm -rf "$dir" # no step began, so nobody may come to ask
		return
	fi
	follow stop "$forwards"
	follow files "$backwards"
	follow commands "$forwards"
	test "$outcome" = rollback_failed || rm -rf "$dir/kept"
	mv "$dir/rolling_back" "$dir/$outcome"
}

follow() {
	phase=$1
	for number in $2; do
		# shellcheck source=/dev/null
		. "$dir/kept/plan.$number" && continue
		echo "part $number of the rollback failed with status $?"
		outcome=rollback_failed
	done
}

# Seconds are counted, not read from the clock, which the change may set.
armed=$dir/armed.0
waited=0
while test -d "$dir" && test ! -e "$dir/confirmed" && test ! -e "$dir/released"; do
	if ! test -e "$armed"; then
		for armed in "$dir"/armed.*; do :; done
		waited=0
	elif test "$waited" -ge "$seconds"; then
		mv "$armed" "$dir/rolling_back" 2>/dev/null && true >"$dir/lapsed"
	fi
	if test -e "$dir/rolling_back"; then
		roll_back
		exit
	fi
	sleep 1
	waited=$((waited + 1))
done
