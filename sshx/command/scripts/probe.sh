#!/bin/sh
# Sent as one line to the account's shell, whatever that is. Only a POSIX shell
# can compute the 42. The line changes nothing in any shell, so it has no
# redirection, and no & or |, at which cmd would start a second command.
#
# Prints the system's name, then xops-probe:42:INTERPRETER:FACTS:
# The shell is asked what it is, since a start-up file may have changed $SHELL.

xops_name='sh'
xops_facts=
if [ "${0##*/}" = sh ]; then
	# Under this name, bash and zsh behave as sh and read no start-up file.
	:
elif [ -n "${BASH_VERSION-}" ]; then
	xops_name='bash'
	xops_facts=own
	case $BASH_VERSION in
	[0-4].*) ;;
	5.0.*) ;;
	*) xops_facts='own bash5.1' ;;
	esac
elif [ -n "${ZSH_VERSION-}" ]; then
	xops_name='zsh'
	xops_facts=own
elif [ -n "${KSH_VERSION:+$(command -v ksh)}" ]; then
	xops_name='ksh'
fi

# Any other shell reads a command by starting itself again.
if [ -z "$xops_facts" ]; then
	if [ -n "$(command -v "$0")" ]; then
		xops_facts=own
	fi
fi

case $- in
*r*) xops_facts=restricted ;;
esac

if [ -n "$(command -v uname)" ]; then
	uname
fi
echo "xops-probe:$((6 * 7)):$xops_name:$xops_facts:"
