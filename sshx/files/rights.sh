#!/bin/sh
# Tells who this account is, and whether it may write to $1: a file, or a directory
# in which a name is to be made or removed. It changes nothing.
echo '== user'
id -u
echo '== groups'
id -G
echo '== answer'
if test -w "$1" && { test -x "$1" || test -f "$1"; }; then
	echo writable
elif test -e "$1"; then
	echo unwritable
fi
