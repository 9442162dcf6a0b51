#!/bin/sh
# Shows the gateway what a program is about to read, so that it knows the
# secrets in it before they come out in another shape. It follows check.sh.
#
# Content is compressed, which keeps it to one round trip on a slow link, and
# in base64, in which no content can end a record. A SITE tells apart the guards
# that run at one time. A USE is l to learn the secrets, or w to withhold the
# output if there are any.

for xops_word in find head dd gzip base64; do
	command -v "$xops_word" >/dev/null || xops_refuse tools
done

# Usage: xops_send SITE KIND USE BASE64
xops_send() {
	xops_chunk=
	# shellcheck disable=SC2116 # zsh splits what a command prints, but no variable
	for xops_word in $(echo "$4"); do
		xops_chunk=$xops_chunk$xops_word
		# Every system writes 512 bytes to a pipe in one piece.
		if [ ${#xops_chunk} -gt 350 ]; then
			xops_record "c$$.$1 $xops_chunk"
			xops_chunk=
		fi
	done
	xops_record "$2$3$$.$1 $xops_chunk"
}

# Usage: xops_files SITE USE PATH...
# Sends the files of up to 256 KiB; for w, also the start of larger ones. With
# /dev/null among them, head names each. Past 8 MiB the gateway refuses.
xops_files() {
	xops_site=$1
	xops_use=$2
	shift 2
	xops_size=-513
	[ "$xops_use" = l ] || xops_size=-2147483647
	xops_send "$xops_site" f "$xops_use" "$(
		xops_as find -L "$@" -prune -type f -size "$xops_size" -exec head -c 262144 /dev/null {} + 2>/dev/null |
			head -c 8388609 | gzip -1 | base64
	)"
}

# Usage: xops_text SITE USE TEXT
xops_text() {
	xops_send "$1" t "$2" "$(printf '%s\n' "$3" | gzip -1 | base64)"
}

# Usage: PROGRAM | xops_tap SITE USE | PROGRAM
# Sends up to 256 KiB of its input, and only then passes all of it on. Unlike
# head, dd takes no byte that it does not print. The pipes of ksh are sockets, so
# gzip and cat may complain if the reader leaves early. That is no output of the command.
xops_tap() {
	xops_start=$(dd bs=64 count=4096 2>/dev/null | gzip -1 | base64)
	xops_send "$1" t "$2" "$xops_start"
	echo "$xops_start" | base64 -d | gzip -d 2>/dev/null && cat 2>/dev/null
}
