#!/bin/sh
# Says whether this account can create a file in the directory $1. It says
# nothing if it does not see that directory. It changes nothing.
if test -w "$1" && test -x "$1"; then
	echo writable
elif test -d "$1"; then
	echo unwritable
fi
