# shellcheck shell=sh
# Searches files for $pattern, and prints matches as PATH:LINE:TEXT, among the
# lines that report.sh counts. It runs in a shell of its own, with either
#
#	alone FILE      the one file that the question names, which was rated
#	tree PATH...    what the walk has found, directories aside
: "${root?}" "${pattern?}" "${grep_options?}"
: "${secret_names?}" "${secret_dirs?}" "${secret_paths?}" "${state_paths?}"

# An unquoted variable is split into its lines, and nothing else is done to it.
IFS='
'
set -f
# Lines for the report that must go round a pipe.
exec 3>&1

# interrupted is for a search that a signal has ended. Most often the report has
# had enough and stopped reading, and then nobody sees the line.
interrupted() {
	echo 'grep: it was ended by a signal'
	exit 1
}

# classify sets $format to plain, to archive, or to the program that decompresses the file $1.
classify() {
	case $1 in
	*.tar | *.tar.[gxl]z | *.tar.bz2 | *.tar.zst | *.tar.lz4 | *.tgz | *.tbz2 | *.txz) format=archive ;;
	*.zip | *.jar | *.7z | *.rar | *.journal | *.journal~) format=archive ;;
	*.gz | *.Z) format=gzip ;;
	*.xz | *.lzma) format=xz ;;
	*.bz2) format=bzip2 ;;
	*.zst) format=zstd ;;
	*.lz4) format=lz4 ;;
	*.lz) format=lzip ;;
	*.lzo) format=lzop ;;
	*.br) format=brotli ;;
	*) format=plain ;;
	esac
}

# keys_among prints those of its files that hold a private key, whatever they are
# called. One line of a key no longer shows what it is, so no mask would hide it.
# Files of over 256 KiB are not looked at. The braces are split, since the find
# that runs this script would replace them.
keys_among() {
	find "$@" -prune -type f -size -513 -exec grep -l -e 'PRIVATE KEY-----' -e 'PRIVATE KEY BLOCK-----' -e '^Private-Lines:' '{''}' + 2>/dev/null
}

# search_as searches the file $2, which is in $format, under the name $1.
search_as() {
	if [ "$format" = archive ]; then
		# Its members may be secret files, or compressed each on its own.
		echo '=skipped archive'
	elif [ ! -r "$2" ]; then
		printf '=skipped unreadable %s: Permission denied\n' "$1"
	elif [ -n "$(keys_among "$2")" ]; then
		echo '=skipped secret'
	elif [ "$format" = plain ]; then
		grep "$grep_options" -n -e "$pattern" <"$2" 2>&1 | label "$1" || interrupted
	elif command -v "$format" >/dev/null 2>&1; then
		decompress "$1" <"$2" | grep "$grep_options" -n -e "$pattern" 2>&1 | label "$1" || interrupted
	else
		printf '=skipped packed %s: not searched, since %s is not installed\n' "$1" "$format"
	fi
}

decompress() {
	"$format" -dc 2>/dev/null
	status=$?
	# 141 is SIGPIPE: grep has seen enough.
	if [ "$status" != 0 ] && [ "$status" != 141 ]; then
		printf '=skipped unreadable %s: %s could not decompress all of it\n' "$1" "$format" >&3
	fi
}

# label puts the name $1 into what grep says of its standard input. BusyBox has no --label.
label() (
	# In a multibyte locale, bash's read can take a newline for part of a character.
	LC_ALL=C
	while IFS= read -r line; do
		case $line in
		[0-9]*) printf '%s:%s\n' "$1" "$line" ;;
		*[Bb]'inary file'*matches) printf 'grep: %s: binary file matches\n' "$1" ;;
		*) printf 'grep: %s: %s\n' "$1" "${line#grep: }" ;;
		esac
	done
)

# is_open succeeds if the file $1, a path without links, may be read unasked: it
# is no secret, and neither is a directory above it. The root has been rated,
# so for a file inside it the way up ends there.
is_open() {
	dir=${1%/*}
	while [ -n "$dir" ] && [ "$dir" != "$root" ]; do
		set -- "$@" "$dir"
		dir=${dir%/*}
	done
	[ -n "$dir" ] || set -- "$@" /
	# shellcheck disable=SC2086
	secrets=$(find "$@" -maxdepth 0 \( $secret_dirs -o $secret_paths -o \
		! -type d \( $secret_names -o \( $state_paths \) ! -iname '*[!0-9]*.log' \) \) -print 2>&1) || return 1
	[ -z "$secrets" ]
}

# search_link opens the very path that it has checked, not the link again.
search_link() {
	if [ -d "$1" ]; then
		return # the walk has counted it
	elif [ ! -e "$1" ]; then
		echo '=skipped link'
		return
	elif [ ! -f "$1" ]; then
		echo '=skipped special'
		return
	fi
	# The dot keeps a newline that ends a name from being dropped.
	target=$(readlink -f "$1" && echo .)
	target=${target%??}
	if [ -n "$target" ] && is_open "$target"; then
		classify "$target"
		search_as "$1" "$target"
	else
		echo '=skipped secret'
	fi
}

search_tree() {
	# The plain files are left to one grep. They are gathered as references to
	# the parameters, such as "${7}", so that no name passes through eval.
	plain_files=''
	index=0
	keys=$IFS$(keys_among "$@")$IFS
	for path; do
		index=$((index + 1))
		classify "$path"
		if [ -L "$path" ]; then
			search_link "$path"
		elif [ -e "$path" ] && [ ! -f "$path" ]; then
			echo '=skipped special'
		elif [ "${keys#*"$IFS$path$IFS"}" != "$keys" ]; then
			echo '=skipped secret'
		elif [ "$format" = plain ]; then
			plain_files="$plain_files \"\${$index}\""
		else
			search_as "$path" "$path"
		fi
	done
	[ -n "$plain_files" ] || return 0
	eval "set -- $plain_files"
	grep "$grep_options" -Hn -e "$pattern" -- "$@"
	# 1 is no match, and 2 comes with a complaint.
	[ $? -le 2 ] || interrupted
}

# In one file, the lines are shown even if a NUL makes it binary to grep.
search_alone() {
	grep_options=${grep_options}a
	classify "$1"
	search_as "$1" "$1"
}

mode=$1
shift
if [ "$mode" = alone ]; then
	search_alone "$1"
else
	search_tree "$@"
fi
exit 0
