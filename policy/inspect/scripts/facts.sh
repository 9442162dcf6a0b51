# shellcheck shell=sh
# Prints the system, its load, its memory and its disks.

echo '# system'
uname -snrm
grep '^PRETTY_NAME=' /etc/os-release 2>/dev/null
date

echo '# load'
uptime 2>/dev/null || cat /proc/loadavg
echo "CPUs: $(getconf _NPROCESSORS_ONLN 2>/dev/null || grep -c '^cpu[0-9]' /proc/stat)"

echo '# memory (MiB)'
free -m 2>/dev/null || head -n 3 /proc/meminfo

# A dead network mount would hang df, so ask for the local ones. BusyBox has no -l.
df_options=-P
if df -Pl / >/dev/null 2>&1; then
	df_options=-Pl
fi
echo '# disks'
df -h "$df_options"
echo '# inodes'
if df -i / >/dev/null 2>&1; then
	df -i "$df_options" 2>/dev/null
else
	echo '[skipped: this df cannot count inodes]'
fi
exit 0
