package sshx

import "syscall"

// quickAck acknowledges at once. Until its first command sshd leaves Nagle's
// algorithm on, and each delayed ACK would then cost 40 ms.
func quickAck(fd uintptr) {
	syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1)
}
