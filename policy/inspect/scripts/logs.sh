# shellcheck shell=sh
# Prints the lines of the journal that match $pattern. "$@" are filters for journalctl.
: "${pattern?}" "${grep_options?}"

has journalctl || fail 'this node has no systemd journal (journalctl is not installed); search under /var/log instead'

# From the newest entry, reading ends as soon as there are enough. Without
# --all, a message with a CR or a byte that is not UTF-8 is shown as "blob data".
read_journal() {
	journalctl --no-pager --all --output=short-iso --reverse "$@"
	echo "=status $?" >&2
}

echo '[newest first]'
# Complaints and the status go round the filter.
if [ -n "$pattern" ]; then
	{ read_journal "$@" | grep "$grep_options" -a -e "$pattern"; } 2>&1 | report
else
	read_journal "$@" 2>&1 | report
fi
