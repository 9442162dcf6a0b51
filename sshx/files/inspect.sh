#!/bin/sh
# Shows what SFTP cannot, and a rename over a file would lose. It changes nothing.
#   $1    for each file a line: a slash, its own name as mountinfo spells it, a space
#   then  for each file its path, and that of the temporary file that would take its place
# Each part of the output starts with a line "== name". A file's parts end with "== next".
LC_ALL=C
PATH=$PATH:/usr/sbin:/sbin
export LC_ALL

in_mounts=$1
shift

while test $# -gt 0; do
	# The link count, and the marks for an ACL. The temporary file shows what the
	# directory hands down, and that this shell sees the same files as SFTP.
	echo '== file'
	ls -ndq -- "$1"
	echo '== temp'
	ls -ndq -- "$2"

	if command -v getfattr >/dev/null; then
		echo '== file attributes'
		getfattr --absolute-names -h -d -m - -e hex -- "$1" && echo listed
		echo '== temp attributes'
		getfattr --absolute-names -h -d -m - -e hex -- "$2" && echo listed
	else
		# GNU cp fails if it has an attribute to copy and the target, a pipe, takes none.
		echo '== no attributes'
		{ cp --attributes-only --preserve=xattr -- "$1" /proc/self/fd/1 && echo true; } | cat
		echo '== labels'
		stat -c %C -- "$1" "$2"
		echo '== capabilities'
		getcap "$1" && echo listed
	fi
	echo '== next'
	shift 2
done

if test -r /proc/self/mountinfo; then
	echo '== own mounts'
	cat /proc/self/mountinfo
	# A container's mounts show only through its processes.
	echo '== mounts of the name'
	grep -h -s -F -e "$in_mounts" /proc/[0-9]*/mountinfo | sort -u
fi
echo '== end'
