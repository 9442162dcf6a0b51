#!/bin/sh
# A recursive grep that leaves out secret and protected paths, and says how many.
# It follows check.sh and learn.sh.
#
# Usage: COUNT OPTION... ROOT...   with COUNT words of options, the pattern among them
#
# walk_grep.go sets these, with one word a line:
#	xops_grep     the program
#	xops_choice   find's expression for the files that --include and its like rule out
#	xops_secret   find's tests for what must be left out
# And these, if they apply:
#	xops_links    l, if links to files are read, as by -R
#	xops_bare     no root was named, so names do not start with ./
#	xops_quiet    the first match ends it, as with -q
#	xops_lines    lines will be shown, so the function xops_learn must first send their files
#
# shellcheck disable=SC2154,SC2086,SC2016 # an unquoted variable is split into its lines, and nothing else

IFS=$xops_newline
set -f
xops_left_out=0
xops_status=1
xops_batch=
xops_batched=0

# Leave only the options in "$@".
xops_count=$1
shift
xops_roots=
for xops_word; do
	shift
	if [ "$xops_count" -gt 0 ]; then
		set -- "$@" "$xops_word"
		xops_count=$((xops_count - 1))
	else
		xops_roots=$xops_roots$xops_word$xops_newline
	fi
done

# Like grep -r, name the file of each match unless there is only one file.
xops_names=-H
if [ -f "${xops_roots%?}" ]; then
	xops_names=
fi

# Usage: xops_walk PATH
# PATH has no links, so the tests see each entry under its real name. Prints the
# paths to search, = for each that is left out, and ! if a directory was barred.
# find prints nothing itself, so that no line can land inside another.
xops_walk() {
	find "$1" $xops_choice \
		\( -name "*$xops_newline*" -o $xops_secret \) -prune -exec sh -c 'for path; do echo =; done' sh {} + -o \
		\( -type f -o -type "${xops_links:-f}" \) -exec sh -c 'printf "%s\n" "$@"' sh {} + || echo '!'
}

# Usage: xops_search OPTION...
# Searches the files in $xops_batch, and keeps the status that one grep over all
# files would have: 2 if a file could not be read, else 0 if one matched.
xops_search() {
	if [ -n "${xops_lines-}" ]; then
		xops_matched=$($xops_grep -l "$@" -- $xops_batch 2>/dev/null | tr '\0' '\n' | sed 's|^[^/]|./&|')
		xops_paths c $xops_matched
		[ -z "$xops_matched" ] || xops_learn $xops_matched
	fi
	$xops_grep $xops_names "$@" -- $xops_batch
	case $? in
	0)
		[ -z "${xops_quiet-}" ] || exit 0
		[ "$xops_status" = 2 ] || xops_status=0
		;;
	1) ;;
	2) xops_status=2 ;;
	*) exit 2 ;; # a signal, most often because the reader has had enough
	esac
	xops_batch=
	xops_batched=0
}

# Usage: xops_add NAME PATH
# Puts a file in the batch under the name that grep -r would show. A link is
# read only if it leads to a file, and the gateway then judges that file.
xops_add() {
	if [ -L "$2" ] && [ ! -f "$2" ]; then
		xops_left_out=$((xops_left_out + 1))
		return
	fi
	[ ! -L "$2" ] || xops_paths c "$2"
	xops_batch=$xops_batch$1$xops_newline
	xops_batched=$((xops_batched + 1))
}

for xops_root in $xops_roots; do
	if [ ! -e "$xops_root" ]; then
		xops_batch=$xops_batch$xops_root$xops_newline # for grep to complain of
		continue
	fi
	xops_top=$(readlink -f -- "$xops_root") || xops_refuse link
	xops_shown=${xops_root%/}/
	[ -z "${xops_bare-}" ] || xops_shown=
	for xops_entry in $(xops_walk "$xops_top"); do
		case $xops_entry in
		=) xops_left_out=$((xops_left_out + 1)) ;;
		!) xops_status=2 ;;
		"$xops_top") xops_add "$xops_root" "$xops_entry" ;;
		*) xops_add "$xops_shown${xops_entry#"${xops_top%/}"/}" "$xops_entry" ;;
		esac
		[ "$xops_batched" -lt 200 ] || xops_search "$@"
	done
done
[ -z "$xops_batch" ] || xops_search "$@"

if [ "$xops_left_out" -gt 0 ]; then
	echo "[left out: $xops_left_out secret or protected paths${xops_links:+, or links to directories}]" >&9
fi
exit "$xops_status"
