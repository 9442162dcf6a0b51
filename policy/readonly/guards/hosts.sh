#!/bin/sh
# Usage: xops_hosts NAME...
# Refuses a name that the node resolves to a link-local address or to a cloud's
# metadata service. Without getent, that cannot be told. It follows check.sh.
xops_hosts() {
	for xops_host; do
		for xops_word in $(getent ahosts "$xops_host" 2>/dev/null); do
			case ${xops_word#::ffff:} in
			169.254.* | fe[89ab]?:* | 64:ff9b::a9fe:* | fd00:ec2::* | fd20:ce::254) xops_refuse address ;;
			100.100.100.200 | 168.63.129.16 | 192.0.0.192) xops_refuse address ;;
			esac
		done
	done
}
