#!/bin/sh
# Usage: shield.sh shield|await|start, with the variables that hide.sh exports.
# Runs a command so that it needs the SSH channel no longer.
#
#   shield -+- listen                 reads what XOps sends
#           +- supervise - await - start, which becomes the command
#                | a pipe: the command's output, then its exit status
#              relay                  copies it to the spool
#                | a pipe
#              keep                   copies it to the channel, and keeps the time
#
# The command is never put in the background, where it would ignore SIGINT and
# SIGQUIT for good. Its ancestors catch signals, and so pass on no ignoring.

# shellcheck disable=SC2154

shield() {
	set +aeux
	trap : HUP INT TERM PIPE XFSZ
	exec 2>/dev/null 7<&0
	for xops_word in cat dd head mkdir mv rm sleep tee wc "$xops_1"; do
		command -v "$xops_word" >/dev/null || decline
	done
	[ "$xops_gate" = open ] || take_input

	# A terminal that hangs up signals our process group if we lead one. Otherwise
	# the command keeps the terminal, which a sudo of its own may require.
	kill -0 "-$$" && xops_channel=pipe

	xops_umask=$(umask)
	umask 077
	in_any_place claim || decline
	export xops_spool xops_umask

	# follow.sh leaves its void first and looks for the spool second. So of the
	# two, at least one sees the other.
	if in_any_place has_void; then
		collect
		exit 1
	fi
	in_any_place has_spool

	# From here on, it does not matter whether XOps hears us.
	announce "$xops_mark" shield
	listen <&7 &
	exec 7<&-
	supervise | (detach)
	# The server may close the output once this process has gone.
	wait "$!"
}

# decline has XOps send the command again, without a shield.
decline() {
	announce "$xops_mark" no-spool
	exit 1
}

# take_input holds all that the command is to read in memory. The line ends
# with the mark, so one that a lost link has cut short starts nothing.
take_input() {
	# Without a PATH, a printf that would put the input in a command line fails.
	# shellcheck disable=SC2123
	(PATH=/dev/null && printf "") || decline
	announce "$xops_mark" input || exit
	gate "$xops_mark"
	xops_input=$(head -n 1)
	case $xops_input in
	*"\\c$xops_mark") ;;
	*) exit 1 ;;
	esac
}

# A default ACL of the place would override the umask, but not a mode.
claim() {
	mkdir -m 700 "$xops_spool" || return
	echo >"$xops_spool/room" && return
	rm -rf "$xops_spool"
	return 1
}

# note_exit makes the spool anew if the command has cleared its place.
note_exit() {
	if ! has_spool; then
		claim || return
		true >"$xops_spool/closed"
	fi
	set -- "$xops_spool/exit.$xops_code.$xops_signal"
	true >"$1" || mv "$xops_spool/room" "$1"
}

# XOps sends a line now and then, and "collect" once it has recorded the end.
listen() {
	exec >/dev/null
	while read -r xops_word; do
		if [ "$xops_word" = "collect-$xops_id" ]; then
			collect
			return
		fi
		[ -e "$xops_spool/quiet" ] && has_spool && rm -f "$xops_spool/quiet"
	done
	return 1
}

supervise() {
	trap : HUP INT TERM
	exec 6>&1
	if [ "$xops_gate" = open ]; then
		xops_said=$(become_await </dev/null)
	else
		xops_said=$(feed | become_await)
	fi

	# A status over 128 is a signal only if the shell has remarked on it.
	xops_code=${xops_said##*=}
	xops_signal=0
	case $xops_said in
	=*) ;;
	*=*) [ "$xops_code" -gt 128 ] && xops_signal=$(kill -l "$xops_code") ;;
	*) xops_code=lost ;;
	esac
	# A stop goes on until the children have ended too.
	for xops_word in 1 2 3 4 5 6 7 8 9 10; do
		[ -e "$xops_spool/timeout.none.0" ] && sleep 1
	done
	noted "$xops_spool/timeout" && inner timeout "$xops_a"
	note_exit
	inner exit "$xops_code" "$xops_signal"
}

# In the background, since the command need not read it all.
feed() {
	exec 6>&-
	printf %b "$xops_input" &
}

become_await() {
	exec /bin/sh -c "eval \"\$xops_script\"" "shield-$xops_id-run" await 2>&1
}

# await is the command's parent, and lives as long as it does. With a session of
# its own, the command can signal its group and leave the shield alone.
await() {
	trap : HUP INT TERM
	# As sh, bash would not remark on a signal.
	# shellcheck disable=SC3040
	command set +o posix 2>/dev/null
	if [ "$xops_channel" = pipe ] && command -v setsid >/dev/null; then
		setsid /bin/sh -c "eval \"\$xops_script\"" sh start
	else
		XOPS_COMMAND=xops-$xops_id /bin/sh -c "eval \"\$xops_script\"" sh start
	fi
	echo "=$?"
}

start() {
	exec >&6 6>&- 2>/dev/null
	true >"$xops_spool/pid.$$.$PPID"
	inner process "$$" "$PPID"
	exec 2>&1
	umask "$xops_umask"
	set --
	while [ "$xops_words" -gt 0 ]; do
		eval "set -- \"\$xops_$xops_words\" \"\$@\""
		unset "xops_$xops_words"
		xops_words=$((xops_words - 1))
	done
	unset xops_script xops_stop xops_mark xops_id xops_limit xops_gate xops_channel xops_words xops_spool xops_umask
	exec "$@"
}

# The helpers stay while a child that was left behind holds the pipe. They work
# inside the spool, so a name that is taken over after its removal misleads none.
detach() {
	trap "" HUP INT QUIT TERM PIPE USR1 XFSZ
	export LC_ALL=C
	cd "$xops_spool" || exec cat
	exec 7<&0
	relay <&7 | keep &
}

# relay keeps the first and the last 4 MiB, in parts of at most 512 reads. dd
# passes on each read at once, and tee goes on when the disk is full.
relay() {
	# Even if no process can be started, the command must have a reader.
	trap "exec cat" EXIT
	exec 6>&1 7<&-
	xops_offset=0
	xops_kept=0
	xops_first=0
	while :; do
		xops_said=$({ dd bs=4096 count=512 2>&7 | tee "out.$xops_offset" >&6; } 7>&1)
		xops_code=$?
		# A tee that was killed has taken output with it.
		[ "$xops_code" -gt 128 ] && inner broken
		[ "$xops_code" = 0 ] || break
		# dd counts its reads as "WHOLE+PARTIAL records in", perhaps after a warning.
		xops_said=${xops_said%% records in*}
		xops_said=${xops_said##*[!0-9+]}
		[ "${xops_said#*+}" = "$xops_said" ] && break
		if [ $((${xops_said%+*} + ${xops_said#*+})) -lt 512 ]; then
			true >closed
			inner closed
			trap - EXIT
			return
		fi
		xops_size=$(wc -c <"out.$xops_offset") || break
		if [ "$xops_first" -lt 4194304 ]; then
			xops_first=$((xops_first + xops_size + 4096))
		else
			set -- "$@" "$xops_offset" $((xops_size + 4096))
			xops_kept=$((xops_kept + xops_size + 4096))
		fi
		while [ $((xops_kept - ${2:-0})) -ge 4194304 ]; do
			rm -f "out.$1"
			xops_kept=$((xops_kept - $2))
			shift 2
		done
		xops_offset=$((xops_offset + xops_size))
	done
	true >broken
	cat
	true >closed
	inner closed
}

# keep gives up the channel when that fails, or when XOps falls silent: a link
# that is down but not closed would hold up the command.
keep() {
	exec 7<&0
	cat <&7 &
	xops_reader=$!
	xops_ticks=0
	xops_live=true
	while tick; do
		if $xops_live; then
			is_heard || let_go
		else
			kill -0 "$xops_reader" || exit
		fi
	done
	$xops_live && let_go
}

# tick waits a second, and fails once there is nothing left to watch over.
tick() {
	# A sleep that cannot be started must not bring the limit nearer.
	sleep 1 >/dev/null && xops_ticks=$((xops_ticks + 1))
	# This keeps the spool from being swept.
	[ $((xops_ticks % 3600)) = 0 ] && true >day && rm day
	if noted exit; then
		$xops_live
	elif [ "$xops_limit" != 0 ] && [ "$xops_ticks" -gt "$xops_limit" ] && noted pid; then
		# This is a second late, so that a stop from XOps comes first and alone.
		xops_limit=0
		stop_command >/dev/null &
	else
		has_spool || kill -0 "$$"
	fi
}

stop_command() {
	true >timeout.none.0
	/bin/sh -c "$xops_stop" sh "$xops_a" "$xops_b" 5 "$xops_id" shielded
	mv timeout.none.0 "timeout.$?.0"
}

is_heard() {
	kill -0 "$xops_reader" || return
	[ $((xops_ticks % 5)) = 0 ] || return 0
	[ -e quiet ] && return 1
	true >quiet
	return 0
}

# is_child PID is for a background process, whose ID the shell may have freed.
# Where there is no /proc, it was last seen a second ago.
is_child() {
	kill -0 "$1" || return
	read -r xops_self _ </proc/self/stat || return 0
	read -r _ _ _ xops_parent _ <"/proc/$1/stat"
	[ "$xops_parent" = "$xops_self" ]
}

let_go() {
	xops_live=false
	is_child "$xops_reader" && kill -9 "$xops_reader"
	# It has succeeded only if it came to the end of the output.
	wait "$xops_reader" && exit
	outer gone &
	exec >/dev/null
	cat <&7 &
	xops_reader=$!
}

"$@"
