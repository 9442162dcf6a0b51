#!/bin/sh
# Does for many files at once what SFTP would do one at a time. Stdin gives a
# job, a directory and a word, each on a line, and then the job's data.
#   digest, digest-large   data: names, each ending in NUL. Prints their SHA-256.
#   pack                   data: names, each ending in NUL. Prints a tar archive
#                          of them, and then "done" if tar had no complaint.
#   unpack                 data: a tar archive of plain files, which ends with a
#                          list of their digests, named by the word
#   sync                   no data
# The last two print "done" once all is checked and on disk.
# Each command ends in a semicolon or an ampersand, since the lines are joined.
IFS= read -r job || exit;
IFS= read -r dir || exit;
IFS= read -r word || exit;
LC_ALL=C;
export LC_ALL;
unset TAR_OPTIONS CDPATH;

# The directory was resolved, so a link on the way to it is new.
cd -P "$dir" || exit;
[ "$PWD" = "$dir" ] || exit;

# OpenSSL starts slowly, but uses the processor's own SHA instructions.
if [ "$job" = digest-large ] && command -v openssl >/dev/null; then
	exec xargs -0 openssl dgst -sha256 -r;
fi;
if [ "$job" = digest ] || [ "$job" = digest-large ]; then
	exec xargs -0 sha256sum;
fi;

# Only Linux promises that sync waits for the disk. And the tar of macOS adds files.
[ -e /proc/sys/kernel/ostype ] || [ "$(uname)" = Linux ] || exit;
if [ "$job" = pack ]; then
	tar -c -f - --numeric-owner --no-recursion --null -T - && echo "done";
	exit;
fi;
if [ "$job" = unpack ]; then
	command -v sha256sum >/dev/null || exit;
	tar -x -p -o -f - >/dev/null || exit;
fi;
# The disk works while the digests are checked.
sync -f . &
if [ "$job" = unpack ]; then
	sha256sum -c "$word" >/dev/null || exit;
fi;
wait "$!" || exit;
echo "done";
