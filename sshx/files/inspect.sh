#!/bin/sh
# Shows what SFTP cannot, and a rename over a file would lose. It changes nothing.
#   $1    for each file a line: a slash, its own name as mountinfo spells it, a space
#   then  for each file its path, and that of the temporary file that would take its place
# Each part of the output starts with a line "== name". Starting a program is most of
# what this costs, so each is given all the files where it can take them.
LC_ALL=C
QUOTING_STYLE=literal
PATH=$PATH:/usr/sbin:/sbin
export LC_ALL QUOTING_STYLE

in_mounts=$1
shift

# The link count, and the marks for an ACL. A temporary file shows what its
# directory hands down, and that this shell sees the same files as SFTP.
echo '== listing'
ls -ndq -- "$@"

if test -r /proc/self/mountinfo; then
	# A container's mounts show only through its processes.
	mounts=$(grep -h -s -F -e "$in_mounts" /proc/[0-9]*/mountinfo)
	searched=$?
	if test -n "$mounts"; then
		echo '== own mounts'
		cat /proc/self/mountinfo
		echo '== mounts of the name'
		printf '%s\n' "$mounts" | sort -u
	fi
fi

if command -v getfattr >/dev/null; then
	echo '== attributes'
	# Of a value that it may not read it only complains, and still exits with 0.
	{ complaint=$(getfattr --absolute-names -h -d -m - -e hex -- "$@" 2>&1 >&3); } 3>&1 &&
		test -z "$complaint" && echo listed
else
	# Each file then gets parts of its own, which start with "== next".
	while test $# -gt 0; do
		echo '== next'
		# GNU cp fails if it has an attribute to copy and the target, a pipe, takes none.
		echo '== no attributes'
		cp --attributes-only --preserve=xattr -- "$1" /proc/self/fd/1 && echo true
		echo '== labels'
		stat -c %C -- "$1" "$2"
		echo '== capabilities'
		# getcap prints the name as it is, which could pass for a heading.
		capabilities=$(getcap "$1") && echo "${capabilities:+some }listed"
		shift 2
	done | cat
fi

# grep also gives 2 if a process has ended meanwhile. More says that it did not run.
test "${searched:-0}" -le 2 && echo '== end'
