#!/bin/sh
# Usage: again.sh bash|posix|other ARGUMENT...
# Starts the account's shell again, as the child of a shield. The shell that the
# server started has left its own name in xops_shell.

# shellcheck disable=SC2154
xops_program=$xops_shell
unset xops_shell
case $1 in
# Under POSIXLY_CORRECT, bash would not read the state that sets it again.
bash) unset POSIXLY_CORRECT && export BASH_ENV=/dev/fd/9 ;;
other) export XOPS_PATH="$PATH" ;;
esac
shift
exec "$xops_program" "$@"
