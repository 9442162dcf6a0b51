#!/bin/sh
# The checks before git reads a work tree or shows content. They follow check.sh,
# in a shell of their own. xops_git runs git with the settings that disarm it.
#
# shellcheck disable=SC2154 # check.sh sets xops_newline

# Sets xops_top. Outside a repository, git's own error is the answer.
xops_git_top() {
	xops_git rev-parse --git-dir >/dev/null || exit
	xops_top=$(xops_git rev-parse --show-toplevel 2>/dev/null)
	[ -n "$xops_top" ] || xops_refuse repository
	xops_paths N "$xops_top"
}

# A filter is a program that git runs on the files of a work tree. No option turns them all off.
xops_git_no_filters() {
	xops_git config --get-regexp '^filter\..*\.(clean|smudge|process)$' >/dev/null
	[ $? = 1 ] || xops_refuse filter
}

# Usage: xops_git_commits WORD...
# A blob or a tree has no path by which it could be judged. A word that is no object passes.
xops_git_commits() {
	for xops_word; do
		case $(xops_git cat-file -t "$xops_word^{}" 2>/dev/null) in
		blob | tree) xops_refuse object ;;
		esac
	done
}

# Usage: xops_git_names ARGUMENT...
# Reports the files that git lists for these arguments.
xops_git_names() {
	xops_names=$(xops_git "$@") || exit
	set -f
	IFS=$xops_newline
	# shellcheck disable=SC2086 # one name a line
	set -- $xops_names
	unset IFS
	[ $# -le 10000 ] || xops_refuse many
	for xops_name; do
		case $xops_name in
		\"*) xops_refuse name ;; # git has quoted it
		esac
		xops_paths c "$xops_top/$xops_name"
	done
}
