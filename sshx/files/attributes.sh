#!/bin/sh
# Sets the extended attributes that $1 lists, in getfattr's format. It follows no link.
echo '== set'
printf '%s' "$1" | setfattr -h --restore=- && echo all
