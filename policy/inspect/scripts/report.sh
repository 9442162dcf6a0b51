# shellcheck shell=sh
# Defines report, through which the output of a search, a find or a log query
# passes, complaints included. It shows up to $limit lines of the answer, and
# ends with what was left out. Two kinds of lines are not shown:
#
#	=skipped KIND   one more path was left out; a complaint may follow KIND
#	=status N       the exit status of the program that gave the answer
#
# A path that cannot be read is counted. Any other complaint is a failure.
: "${limit?}"

# So many complaints about unreadable paths are shown; more could crowd out the answer.
max_complaints=10
carriage_return=$(printf '\r')

# What report has seen so far.
shown=0
status=''
complained=''
journal_barred=''
# How many paths of each kind were left out: see show_skipped.
secret=0
unreadable=0
link=0
deep=0
packed=0
archive=0
binary=0
special=0

# report ends a pipeline, and its status is the script's.
report() {
	# In a multibyte locale, bash's read can take a newline for part of a character.
	export LC_ALL=C
	while IFS= read -r line; do
		case $line in
		'=status '*) status=${line#* } ;;
		'=skipped secret') secret=$((secret + 1)) ;;
		'=skipped link') link=$((link + 1)) ;;
		'=skipped special') special=$((special + 1)) ;;
		'=skipped archive') archive=$((archive + 1)) ;;
		'=skipped deep') deep=$((deep + 1)) ;;
		'=skipped packed '*)
			packed=$((packed + 1))
			[ "$packed" -gt "$max_complaints" ] || printf '%s\n' "${line#=skipped packed }"
			;;
		'=skipped unreadable '* | find:*'Permission denied' | grep:*'Permission denied' | ls:*'Permission denied' | \
			find:*'No such file or directory' | grep:*'No such file or directory' | ls:*'No such file or directory')
			unreadable=$((unreadable + 1))
			[ "$unreadable" -gt "$max_complaints" ] || printf '%s\n' "${line#=skipped unreadable }"
			;;
		grep:*'binary file matches' | 'Binary file '*' matches')
			binary=$((binary + 1))
			show "$line"
			;;
		find:* | grep:* | ls:* | sh:*)
			complained=yes
			show "$line"
			;;
		'Hint: You are currently not seeing'* | 'No journal files were opened'* | 'Warning: some journal files'*)
			journal_barred=yes
			show "$line"
			;;
		*) show "$line" ;;
		esac
	done

	show_skipped
	[ -n "$status" ] || fail '[the answer broke off; ask again]'
	[ -z "$complained" ] || exit 1
	# An unreadable path makes find fail, and has been counted.
	[ "$unreadable" -gt 0 ] || exit "$status"
}

# show prints one line of the answer, or ends the report if that is one too many.
show() {
	shown=$((shown + 1))
	if [ "$shown" -gt "$limit" ]; then
		echo "[stopped after $limit lines; raise limit or narrow the question]"
		show_skipped
		exit 0
	fi
	case $1 in
	# A CR inside a line would make its start pass for a progress bar's old state.
	*"$carriage_return"?*) printf '%s\n' "$1" | tr '\r' ' ' ;;
	*) printf '%s\n' "$1" ;;
	esac
}

show_skipped() {
	counts=''
	add_count "$secret" 'secret or protected'
	add_count "$unreadable" 'unreadable'
	add_count "$link" 'not followed (link to a directory or to nothing)'
	add_count "$deep" 'not entered (directory at maxDepth)'
	add_count "$packed" 'compressed (no decompressor is installed)'
	add_count "$archive" 'not opened (archive or journal file)'
	add_count "$binary" 'binary with a match (search it alone for the lines)'
	add_count "$special" 'special (device, pipe or socket)'
	[ -z "$counts" ] || echo "[skipped: $counts]"
	[ -z "$journal_barred" ] || echo '[skipped: the parts of the journal that this account may not read; set sudo]'
}

add_count() {
	[ "$1" = 0 ] || counts="${counts:+$counts, }$1 $2"
}
