# shellcheck shell=sh
# Prints the lines that match $pattern, in the file $root or in the wanted files
# below it. $search_files is the text of search_files.sh.
: "${root?}" "${search_files?}"

[ -r "$root" ] || fail "$root may not be read by this account; set sudo"

# The pattern travels in the environment, since find would act on a ; or a {}.
export root pattern grep_options secret_names secret_dirs secret_paths state_paths

if [ -f "$root" ]; then
	{
		sh -c "$search_files" sh alone "$root"
		echo "=status $?"
	} 2>&1 | report
else
	walk ! -type d -exec sh -c "$search_files" sh tree {} + 2>&1 | report
fi
