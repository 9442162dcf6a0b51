package policy

import (
	"net/netip"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/pathname"
)

// metadataRanges are link-local, or are where a cloud hands out a machine's
// credentials. guards/hosts.sh in package readonly has them too.
var metadataRanges = []netip.Prefix{
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("fe80::/10"),
	netip.MustParsePrefix("::a9fe:0/112"),        // 169.254/16 in the IPv4-compatible form
	netip.MustParsePrefix("64:ff9b::a9fe:0/112"), // and through NAT64
	netip.MustParsePrefix("fd00:ec2::/32"),       // AWS
	netip.MustParsePrefix("fd20:ce::254/128"),    // Google
	netip.MustParsePrefix("100.100.100.200/32"),  // Alibaba
	netip.MustParsePrefix("168.63.129.16/32"),    // Azure
	netip.MustParsePrefix("192.0.0.192/32"),      // Oracle
}

var (
	metadataName = lazy.Compile(`^(metadata|instance-data)(\.|$)`)
	// endsInNumber matches what resolvers take for an address in another spelling, such as 0xa9fea9fe.
	endsInNumber = lazy.Compile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
	addressGlob  = lazy.Compile(`^[0-9]+\.[0-9.*?]*$`)
)

// mayProbe reports whether probe_targets has host, in rules folded by forNode.
func (r *Rules) mayProbe(host string) bool {
	covers := func(glob string) bool { return globCovers(glob, host) }
	return r.eachTargetList(func(globs []string) bool {
		return listsHost(globs, host) || slices.ContainsFunc(globs, covers)
	})
}

// eachTargetList reports whether has holds for the list of every override, or, without any, for the global one.
func (r *Rules) eachTargetList(has func(globs []string) bool) bool {
	overridden := false
	for _, override := range r.Nodes {
		if override.ProbeTargets == nil {
			continue
		}
		if !has(override.ProbeTargets) {
			return false
		}
		overridden = true
	}
	return overridden || has(r.ProbeTargets)
}

// listsHost reports whether host is written out in globs.
func listsHost(globs []string, host string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		return strings.EqualFold(strings.TrimSuffix(glob, "."), strings.TrimSuffix(host, "."))
	})
}

func globCovers(glob, host string) bool {
	host = strings.TrimSuffix(host, ".")
	if !pathname.Match(strings.ToLower(glob), host) {
		return false
	}
	address, err := netip.ParseAddr(host)
	if err != nil {
		// 10.0.0.* is not meant for 10.0.0.example.com.
		return !addressGlob.MatchString(glob) && !endsInNumber.MatchString(host) && !metadataName.MatchString(host)
	}
	return !slices.ContainsFunc(metadataRanges, func(p netip.Prefix) bool { return p.Contains(address.Unmap()) })
}

// namesToResolve returns the names among hosts that only a glob allows.
func (r *Rules) namesToResolve(hosts []string) []string {
	var names []string
	for _, host := range hosts {
		_, err := netip.ParseAddr(host)
		isListed := r.eachTargetList(func(globs []string) bool { return listsHost(globs, host) })
		if err != nil && !isListed {
			names = append(names, host)
		}
	}
	return names
}
