#!/bin/sh
# Functions that are sent in front of the scripts that use a spool. They need
# xops_id, the ID of one run of a command.
#
# A spool is the private directory PLACE/.xops-spool-ID. Names carry most of
# what it knows, since an empty file can often be made on a full disk.
#
#   out.OFFSET        the output from that byte on
#   pid.PID.PARENT    the command's process
#   exit.CODE.SIGNAL  how it ended; the signal is 0 if there was none
#   timeout.CODE.0    it met its time limit; the code is that of stop.sh, or "none" yet
#   room              shows that a byte can be written, and is a spare file
#   broken            output could not be written, and none is kept from there on
#   closed            nothing holds the output open any more
#   quiet             XOps has not been heard since this was made
#
# PLACE/.xops-spool-ID.void says that the run must never start.

# Every shell that we know has test -O and -k. The variables are the other script's.
# shellcheck disable=SC2034,SC2154,SC3065,SC3067

# inner EVENT [A B] is a line for XOps among the command's output, and outer is
# one about that output. Each is one write, which a pipe keeps whole.
inner() {
	printf "\036%s %s %s %s\n" "$xops_id" "$1" "${2:-0}" "${3:-0}"
}

outer() {
	printf "\035%s %s %s %s\n" "$xops_id" "$1" "${2:-0}" "${3:-0}"
}

# in_any_place FUNCTION sets xops_spool for each place in turn, until FUNCTION
# succeeds. A shared place must be sticky, or another account could swap the
# directory. A private TMPDIR may be made for one login, where the next would
# miss the spool.
in_any_place() {
	for xops_place in "$TMPDIR" /var/tmp /tmp /dev/shm "$HOME"; do
		[ "${xops_place#/}" = "$xops_place" ] && continue
		[ -k "$xops_place" ] || is_own_home || continue
		xops_spool=$xops_place/.xops-spool-$xops_id
		"$1" && return
	done
	return 1
}

is_own_home() {
	[ "$xops_place" = "$HOME" ] && [ -O "$HOME" ]
}

is_ours() {
	[ -h "$1" ] && return 1
	[ -d "$1" ] && [ -O "$1" ]
}

has_spool() {
	is_ours "$xops_spool"
}

has_void() {
	is_ours "$xops_spool.void"
}

# noted NAME sets xops_a and xops_b from the file NAME.A.B, if there is one.
noted() {
	set -- "$1".*.*
	[ -e "$1" ] || return
	xops_b=${1##*.}
	xops_a=${1%.*}
	xops_a=${xops_a##*.}
}

# collect removes this run's spool, and sweeps the account's others.
collect() {
	cd / || return
	if in_any_place has_spool; then
		# A child that was left behind may add a file meanwhile.
		rm -rf "$xops_spool" "$xops_spool.void" || rm -rf "$xops_spool" || return
	fi
	in_any_place sweep
	return 0
}

# sweep removes what nobody has touched for a week. It fails, to get every place.
sweep() {
	set --
	for xops_other in "$xops_place"/.xops-spool-*; do
		is_ours "$xops_other" && set -- "$@" "$xops_other"
	done
	[ $# = 0 ] || find "$@" -prune -mtime +6 -exec rm -rf {} +
	return 1
}
