# shellcheck shell=sh
# Ends the script with grep's complaint if $pattern is malformed. Otherwise a
# search that meets no file would take it for a pattern that matches nothing.
: "${pattern?}" "${grep_options?}"

# BusyBox compiles a pattern only once it has a line to match.
echo | grep "$grep_options" -e "$pattern" >/dev/null
[ $? -le 1 ] || exit 2
