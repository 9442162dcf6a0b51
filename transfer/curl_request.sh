#!/bin/sh
# Defines xops_curl, which makes one request with the task's credential. Words in capitals
# are filled in by taskfile.go, except LOCAL_FILE, which is left to the client.
#
# echo is the shell's own, so the credential is in no process's arguments.
# -q ignores a .curlrc, which could add retries or a trace.
# -L with --max-redirs 0 makes a redirect an error.
# A proxy would see the credential.
# -f would hide the server's reason, and --fail-with-body needs curl 7.76, so
# callers check the status themselves.
xops_curl() { echo 'Authorization: Bearer CREDENTIAL' | curl -q -sSgL --max-redirs 0 --noproxy '*' -H @- "$@"; }
