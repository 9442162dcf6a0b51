# shellcheck shell=sh
# Starts every answer.

# An account's PATH often lacks the administrative programs.
export PATH="$PATH:/usr/sbin:/sbin"
export SYSTEMD_COLORS=0

# The complaints of find and grep are recognised by their English text. LC_ALL
# would outrank LC_MESSAGES, so it is left to choose only the character set.
if [ -n "${LC_ALL-}" ]; then
	export LC_CTYPE="$LC_ALL"
	unset LC_ALL
fi
export LC_MESSAGES=C

has() {
	command -v "$1" >/dev/null 2>&1
}

fail() {
	printf '%s\n' "$1"
	exit 1
}
