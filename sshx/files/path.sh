#!/bin/sh
# Comes before a script that enters a directory. An empty or relative entry of PATH
# would then let a file of that directory run as one of the script's programs.
# Each command ends in a semicolon, since the lines may be joined.
rest=$PATH:;
absolute=;
while [ -n "$rest" ]; do
	case $rest in /*) absolute=$absolute${rest%%:*}: ;; esac;
	rest=${rest#*:};
done;
# An empty PATH would mean the directory too, so it ends in a place that holds nothing.
# shellcheck disable=SC2123
PATH=$absolute/dev/null;
