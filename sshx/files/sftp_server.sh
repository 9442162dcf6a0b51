#!/bin/sh
# Becomes the first of its arguments that is a program.
# The script is sent as one line, so each command ends in a semicolon.
for program in "$@"; do
	test -x "$program" && exec "$program";
done
