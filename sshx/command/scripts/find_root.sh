#!/bin/sh
# Finds the account's way to root without trying any password. The exit status
# is the answer: 10 it is root, 11 sudo, 12 doas, 13 neither of these, and 14
# not even su is installed.

export LC_ALL=C
[ "$(id -u)" = 0 ] && exit 10
sudo_said=$(sudo -n -v 2>&1) && exit 11
doas_said=$(doas -n /bin/sh -c : 2>&1) && exit 12

# Unless sudo says that it knows no rule for the account, it only wants a
# password or a terminal.
if command -v sudo >/dev/null; then
	case $sudo_said in
	*"may not run sudo"* | *"not in the sudoers"*) ;;
	*) exit 11 ;;
	esac
fi
case $doas_said in
*Auth*required*) exit 12 ;;
esac

[ -n "$(command -v sudo)$(command -v doas)$(command -v su)" ] || exit 14
echo "$sudo_said"
exit 13
