# shellcheck shell=sh
# Goes before a search. Shows the gateway the file $name, if it has up to 256 KiB,
# so that it can mask a line that is a secret only by the lines around it. The
# content ends at byte 036 and $nonce, and the gateway passes none of it on.
: "${name?}" "${nonce?}"

find "$name" -prune -type f -size -262145c -exec head -c 262144 {} + 2>/dev/null
printf '\036%s' "$nonce"
