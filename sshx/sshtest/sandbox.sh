#!/bin/sh
# Usage: sandbox.sh [SOURCE TARGET]... -- COMMAND...
# Runs as root in a new mount namespace. Covers each TARGET with its SOURCE,
# then becomes COMMAND.
set -e

# Logins leave no record on the machine, and find none of its sockets.
mount -t tmpfs -o mode=755 none /var/log
mount -t tmpfs -o mode=755 none /run

# sshd insists on the first. The second is a place for a chroot, all of whose
# parents must be root's alone.
mkdir /run/sshd /run/jail

while [ "$1" != -- ]; do
	mount --bind "$1" "$2"
	shift 2
done
shift
exec "$@"
