# shellcheck shell=sh
# Prints "directory", "file" or "missing", a space, and the path to which $name
# leads. A missing path is resolved as far as it goes, through dangling links
# too: its rating must not tell whether something is there.
: "${name?}"

kind=missing
if [ -d "$name" ]; then
	kind=directory
elif [ -f "$name" ]; then
	kind='file'
fi

# Linux gives up on a path after as many links.
links_left=40
rest=''
while [ ! -e "$name" ]; do
	parent=${name%/*}
	if [ -L "$name" ] && [ "$links_left" -gt 0 ]; then
		links_left=$((links_left - 1))
		target=$(readlink "$name") || exit
		case $target in
		/*) name=$target ;;
		*) name=$parent/$target ;;
		esac
	else
		rest=/${name##*/}$rest
		name=${parent:-/}
	fi
done

# The dot keeps a newline that ends a name from being dropped.
resolved=$(readlink -f "$name" && echo .) || exit
printf '%s %s%s\n' "$kind" "${resolved%??}" "$rest"
