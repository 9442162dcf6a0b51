#!/bin/sh
# Usage: load.sh MARK
# Takes from stdin a line that is too long for the server, and runs it. read
# takes no byte past the newline, so the rest of stdin is the command's. It
# fails on a line that was cut short.

announce "$1" load || exit
gate "$1"
IFS= read -r xops_line || exit
eval "$(printf %b "$xops_line")"
