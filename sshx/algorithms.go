package sshx

import (
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
)

// algorithmsFor returns what is offered to a node with or without legacy_algorithms.
func algorithmsFor(legacy bool) ssh.Algorithms {
	offered := ssh.SupportedAlgorithms()
	if !legacy {
		offered.MACs = slices.DeleteFunc(offered.MACs, func(mac string) bool { return mac == ssh.HMACSHA1 })
		return offered
	}
	weak := ssh.InsecureAlgorithms()
	offered.KeyExchanges = slices.Concat(offered.KeyExchanges, weak.KeyExchanges)
	offered.Ciphers = slices.Concat(offered.Ciphers, weak.Ciphers)
	offered.MACs = slices.Concat(offered.MACs, weak.MACs)
	offered.HostKeys = slices.Concat(offered.HostKeys, weak.HostKeys)
	return offered
}

// Offers reports whether a key exchange, cipher, MAC or host key algorithm is
// offered to a node with or without legacy_algorithms.
func Offers(algorithm string, legacy bool) bool {
	a := algorithmsFor(legacy)
	return slices.Contains(slices.Concat(a.KeyExchanges, a.Ciphers, a.MACs, a.HostKeys), algorithm)
}

func errNoCommonAlgorithm(n *Node, mismatch *ssh.AlgorithmNegotiationError) error {
	isLegacy := func(algorithm string) bool { return Offers(algorithm, true) }
	advice := "an operator must enable one that XOps has on the server, such as " + suggestedAlgorithm(mismatch)
	if !n.LegacyAlgorithms && slices.ContainsFunc(mismatch.RequestedAlgorithms, isLegacy) {
		advice = "update it, or set legacy_algorithms for the node"
	}
	return fault.New(fault.NodeUnreachable, "%s shares no algorithm with XOps for the %s (it offers %s); %s",
		n.ID, mismatch.What, shown(strings.Join(mismatch.RequestedAlgorithms, ", ")), advice)
}

func suggestedAlgorithm(mismatch *ssh.AlgorithmNegotiationError) string {
	const suggestions = 3
	ours := mismatch.SupportedAlgorithms
	return strings.Join(ours[:min(suggestions, len(ours))], " or ")
}
