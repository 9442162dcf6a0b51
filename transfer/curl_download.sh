#!/bin/sh
# Downloads one file, on the client's machine. It is handed out as one line, after
# curl_request.sh, so every line here must be a whole command.

f='LOCAL_FILE'
[ ! -e "$f" ] || { printf '%s exists\n' "$f" >&2; exit 1; }

# The body goes to a private file, which gets its name only if it is whole.
t=$(mktemp -- "$(dirname -- "$f")/.xops-download-XXXXXX") || exit
trap 'rm -f -- "$t"' EXIT

# If the body breaks off, only the task's status can tell why.
s=$(xops_curl -w '%{http_code}' -o "$t" 'TASK_URL/content') || { [ "$s" != 200 ] || xops_curl -m 10 'TASK_URL' >&2; exit 1; }

# The body of a refusal is its reason.
[ "$s" = 200 ] || { head -c 4096 "$t" >&2; echo "HTTP $s" >&2; exit 1; }

# Some wc put blanks before the count, which the arithmetic drops.
[ "$(($(wc -c <"$t")))" = 'FILE_SIZE' ] || { echo 'the body has the wrong size' >&2; exit 1; }

# Unlike mv, ln fails if the name was taken meanwhile.
ln -- "$t" "$f"
