#!/bin/bash
# Runs in a subshell of the account's bash, and prints what its start-up files
# have defined. A second bash reads that in their place, so they run once. The
# text goes through a pipe, since a variable may hold a secret. This subshell
# has lost the traps, so it gets them as $1.

builtin set +x
builtin echo "unset BASH_ENV; shopt -s extglob"
builtin unset -v BASH_EXECUTION_STRING BASH_COMMAND BASH_SUBSHELL BASH_ARGV0 BASH_ALIASES BASHPID xops_shell
builtin unset -v LINENO RANDOM SRANDOM SECONDS EPOCHSECONDS EPOCHREALTIME SHLVL
# The second bash has read-only variables of its own, and complains of these.
builtin echo "command exec 2>/dev/null"
builtin declare -p
builtin declare -f
builtin shopt -p
builtin alias -p
builtin printf "%s\n" "$1"
builtin set +o
builtin echo "command exec 2>&1 9<&-"
