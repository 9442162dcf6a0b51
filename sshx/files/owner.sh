#!/bin/sh
# Prints the numbers of the user $1 and of the group $2. Either may be empty, and
# neither starts with a dash. It changes nothing.
echo '== user'
test -z "$1" || id -u "$1"

echo '== group'
if test -z "$2"; then
	:
elif command -v getent >/dev/null; then
	getent group "$2" | cut -d: -f3
else
	while IFS=: read -r name _ number _; do
		if test "$name" = "$2"; then
			echo "$number"
			break
		fi
	done </etc/group
fi
echo '== end'
