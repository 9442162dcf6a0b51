# shellcheck shell=sh
# Defines walk, which applies the actions of find in "$@" to each wanted entry
# below $root. It enters no link and no secret directory, and prints the lines
# that report.sh counts.
#
# These hold a glob: one for $root itself, and one for the directories that lie too deep to enter.
: "${root?}" "${root_glob?}" "${deepest_glob?}"
# These hold parts of find's expression, one word a line.
: "${wanted?}" "${secret_names?}" "${secret_dirs?}" "${secret_paths?}"

# An unquoted variable is split into its lines, and nothing else is done to it.
IFS='
'
set -f

# What was rated, and what the walk skips, hold only for a path without links.
# With sudo, the account may have been unable to resolve it.
resolved=$(readlink -f "$root")
[ "${resolved:-$root}" = "$root" ] || fail "$root leads to $resolved; ask about that path"
[ -e "$root" ] || fail "$root does not exist, or cannot be reached; check the path"

# These run under find -exec, and get many paths at a time.
# shellcheck disable=SC2016
count_all='kind=$1; shift; for path; do echo "=skipped $kind"; done'
# shellcheck disable=SC2016
count_directory_links='for path; do [ ! -d "$path" ] || echo "=skipped link"; done'

# The alternatives of the expression are, in order:
#  1. an unwanted file, which is so spared the long lists;
#  2. a secret or protected path, unless it is the root, which was rated;
#  3. a link, counted if it leads to a directory;
#  4. a directory at the depth limit, counted and not entered;
#  5. what is wanted.
# 3 and 4 end with a test that fails, since such an entry may also be wanted.
# No -exec may stand in parentheses: BusyBox would silently never run it.
# shellcheck disable=SC2086
walk() {
	find "$root" \
		! -type d ! -type l ! \( $wanted \) -o \
		! -path "$root_glob" \( $secret_names -o $secret_dirs -o $secret_paths \) \
		-prune -exec sh -c "$count_all" sh secret {} + -o \
		-type l -exec sh -c "$count_directory_links" sh {} + -type d -o \
		-type d -path "$deepest_glob" -prune -exec sh -c "$count_all" sh deep {} + -type l -o \
		$wanted "$@"
	echo "=status $?"
}
