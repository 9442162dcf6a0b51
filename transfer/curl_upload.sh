#!/bin/sh
# Uploads one file, on the client's machine. It is handed out as one line, after
# curl_request.sh, so every line here must be a whole command.

# The reply is the task's status, or the reason for a refusal.
r=$(xops_curl -w 'HTTP %{http_code}' -H 'Content-Type: application/octet-stream' -T 'LOCAL_FILE' 'TASK_URL/content') || r="$r (curl failed)"
[ "${r##*HTTP }" = 200 ] || { printf '%s\n' "$r" >&2; exit 1; }
printf %s "${r%HTTP 200}"
