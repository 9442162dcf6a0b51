#!/bin/sh
# Shows what SFTP cannot of the file, link or tree at the absolute path $1. It
# follows no link, and changes nothing.
LC_ALL=C
export LC_ALL

echo '== hard links'
find "$1" -type f -links +1 | wc -l

if command -v getfattr >/dev/null; then
	echo '== attributes'
	find "$1" -exec getfattr --absolute-names -h -d -m - -e hex {} +
else
	# How many have an ACL, or on macOS any attribute.
	echo '== marked'
	find "$1" -exec ls -ndq {} + | grep -c '^..........[+@]'
fi
