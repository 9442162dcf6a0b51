#!/bin/sh
# Becomes OpenSSH's sftp-server, from wherever this system keeps it. PATH is not
# searched: this may run as root, and the login account cannot write these places.
# The script is sent as one line, so each command ends in a semicolon.
for program in \
	/usr/lib/openssh/sftp-server /usr/libexec/openssh/sftp-server /usr/lib/ssh/sftp-server \
	/usr/libexec/ssh/sftp-server /usr/libexec/sftp-server /usr/lib/sftp-server;
do
	test -x "$program" && exec "$program";
done
