# shellcheck shell=sh
# Lists what is wanted below $root.
: "${root?}"

[ ! -d "$root" ] || [ -r "$root" ] || fail "$root may not be listed by this account; set sudo"

walk -exec ls -ld -- {} + 2>&1 | report
