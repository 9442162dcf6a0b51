# shellcheck shell=sh
# Prints the listening TCP and UDP sockets.

if has ss; then
	exec ss -tulnp
fi
has netstat || fail 'this node has neither ss nor netstat; read /proc/net/tcp and /proc/net/udp'

# BusyBox may be built without -p.
if sockets=$(netstat -tulnp 2>/dev/null); then
	printf '%s\n' "$sockets"
else
	netstat -tuln || exit
	echo '[skipped: this netstat cannot name the processes]'
fi
