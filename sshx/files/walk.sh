#!/bin/sh
# Prints the directories below the absolute path $1, each as ./name and a NUL. It
# follows no link, and changes nothing.
cd "$1" && find . -type d -print0 2>/dev/null
