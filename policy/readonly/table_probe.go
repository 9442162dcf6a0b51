package readonly

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"xops/policy/internal/show"
)

func init() { addEffectOnly(probeForms) }

// probeForms ask other hosts a question, and name each of them. A name that is looked up counts as a
// host, since its own servers are asked. They are written for curl 7.88, GNU Wget 1.21, BIND 9.18,
// iputils 20221126, traceroute 2.1, mtr 0.95, OpenBSD's netcat and OpenSSL 3.0.
var probeForms = []form{
	{
		names: "curl",
		flags: "-4 -6 -f -g -i -I -k -L -N -s -S -v --ipv4 --ipv6 --fail --fail-with-body --globoff --include --head " +
			"--insecure --location --no-buffer --silent --show-error --verbose --compressed --no-progress-meter " +
			"--http1.0 --http1.1 --http2 --tlsv1.2 --tlsv1.3 --retry-connrefused",
		valued: "-A -D -H -m -o -w -X --user-agent --dump-header --header --max-time --output --write-out --request " +
			"--connect-timeout --retry --retry-delay --tls-max --resolve",
		operands: valuesMatch("-D -o --dump-header --output", discardedOrShown,
			valuesMatch("-X --request", `GET|HEAD`,
				valuesMatch("-A --user-agent", `[ -~]*`,
					valuesMatch("-H --header", plainHeader,
						valuesMatch("-w --write-out", curlReport, curlProbe))))),
	},
	{
		names:  "wget",
		flags:  "-4 -6 -nv -q -S --quiet --no-verbose --server-response --spider --no-check-certificate",
		valued: "-O -t -T --output-document --tries --timeout",
		operands: needsOption("-O --output-document --spider",
			valuesMatch("-O --output-document", discardedOrShown, wgetProbe)),
	},
	{names: "dig", flags: "-4 -6", valued: "-p -t -x", operands: digProbe},
	{names: "host", flags: "-4 -6 -a -r -T -v", valued: "-t -W", operands: probesOperands(2)},
	{names: "nslookup", raw: true, operands: nslookupProbe},
	{names: under("getent", "hosts, ahosts, ahostsv4, ahostsv6"), operands: probesOperands(1)},
	{names: "resolvectl query", flags: "-4 -6", valued: "-t --type", operands: probesOperands(1)},
	{
		names:  "ping, ping4, ping6",
		flags:  "-4 -6 -D -n -O -q -v",
		valued: "-c -i -I -M -s -t -w -W",
		operands: valuesMatch("-i", `[1-9][0-9.]*|0?\.[2-9][0-9]*`, // no flood
			valuesMatch("-I", deviceName, probesOperands(1))),
	},
	{
		names:    "traceroute, traceroute6",
		flags:    "-4 -6 -I -n -T -U",
		valued:   "-f -m -p -q -w",
		operands: probesOperands(1),
	},
	{names: "tracepath", flags: "-4 -6 -b -n", valued: "-m -p", operands: probesOperands(1)},
	{
		names:    "mtr",
		flags:    "-4 -6 -b -n -r -T -u -w --report --report-wide --no-dns --tcp --udp",
		valued:   "-c -m -P --report-cycles --port",
		operands: needsOption("-r -w --report --report-wide", probesOperands(1)),
	},
	{names: "nc, ncat, netcat", flags: "-4 -6 -n -v -z", valued: "-w", operands: needsOption("-z", portProbe)},
	{
		names: "openssl s_client",
		flags: "-4 -6 -brief -showcerts -status -quiet -no_ign_eof -state -prexit -tlsextdebug -noservername " +
			"-verify_return_error -tls1 -tls1_1 -tls1_2 -tls1_3",
		valued:   "-connect -servername -starttls -cipher -ciphersuites -alpn -verify -verify_hostname",
		operands: needsOption("-connect", handshakeProbe),
	},
}

const (
	discardedOrShown = `-|/dev/null`
	// plainHeader matches no credential, and nothing that overrides the method.
	plainHeader = `(?i:Host|Accept|Accept-Encoding|Accept-Language|Cache-Control|Content-Type|Origin|User-Agent):[ -~]*`
	// curlReport lacks @FILE, which is read, and %output{FILE}, which is written.
	curlReport = `(?:[^%@]|%\{\w+\})*`

	hostPattern = `(\w[\w.-]*|\[[0-9a-fA-F:.]+\])`
)

var (
	// webAddress leaves no room for a user, a backslash or an escape before the path.
	webAddress  = compileWhole(`(?:https?://)?` + hostPattern + `(?::[0-9]+)?(?:[/?][!-\[\]-~]*)?`)
	hostAndPort = compileWhole(hostPattern + `:[0-9]+`)
	curlResolve = compileWhole(hostPattern + `:[0-9]+:([0-9.]+)`)
)

// probesMatches names the hosts that the groups of pattern find in each of words.
func (a *arguments) probesMatches(pattern wholePattern, words []string) error {
	for _, word := range words {
		groups := pattern.FindStringSubmatch(word)
		if groups == nil {
			return fmt.Errorf("%s does not plainly name a host", show.Text(word))
		}
		for _, host := range groups[1:] {
			if err := a.probes(strings.Trim(host, "[]")); err != nil {
				return err
			}
		}
	}
	return nil
}

var errNoHost = errors.New("it names no host")

func (a *arguments) probesEach(hosts []string) error {
	if len(hosts) == 0 {
		return errNoHost
	}
	for _, host := range hosts {
		if err := a.probes(host); err != nil {
			return err
		}
	}
	return nil
}

// probesOperands takes each operand for a host, and allows at most limit.
func probesOperands(limit int) operandRule {
	return func(a arguments) ([]Use, error) {
		if len(a.operands) > limit {
			return nil, badOperands(a)
		}
		return nil, a.probesEach(a.operands)
	}
}

// fetches names the hosts of the operands, and puts restrictions before the caller's words.
func (a *arguments) fetches(restrictions ...string) error {
	if len(a.operands) == 0 {
		return errNoHost
	}
	a.runAs(slices.Concat(a.name, restrictions, a.words)...)
	return a.probesMatches(webAddress, a.operands)
}

// curlProbe has curl fail at a redirect, since it cannot be told to stay on one host.
func curlProbe(a arguments) ([]Use, error) {
	if err := a.probesMatches(curlResolve, a.valuesOf("--resolve")); err != nil {
		return nil, err
	}
	// -q keeps .curlrc out, but only as the first word.
	return nil, a.fetches("-q", "--globoff", "--proto", "=http,https", "--noproxy", "*", "--max-redirs", "0")
}

// wgetProbe fails with BusyBox's wget, which cannot be kept from following a redirect.
func wgetProbe(a arguments) ([]Use, error) {
	return nil, a.fetches("--no-config", "--no-netrc", "--no-hsts", "--no-proxy", "--max-redirect=0")
}

var (
	recordType = compileWhole(`(?i)a|aaaa|any|caa|cname|dnskey|ds|in|mx|naptr|ns|ptr|soa|srv|sshfp|tlsa|txt`)
	// digSetting lacks +trace and +nssearch, which ask servers that are not named.
	digSetting = compileWhole(`\+(no)?` + anyOf("short all answer authority additional question comments stats cmd "+
		"tcp dnssec multi multiline rec recurse search ttlid identify") + `|\+(time|timeout|tries|retry)=[0-9]+`)
	nslookupSetting = compileWhole(`-(type|query|querytype|q|timeout|port)=\w+|-debug`)
)

func digProbe(a arguments) ([]Use, error) {
	hosts := a.valuesOf("-x")
	for _, operand := range a.operands {
		if !recordType.MatchString(operand) && !digSetting.MatchString(operand) {
			hosts = append(hosts, strings.TrimPrefix(operand, "@"))
		}
	}
	return nil, a.probesEach(hosts)
}

func nslookupProbe(a arguments) ([]Use, error) {
	a.operands = slices.DeleteFunc(slices.Clone(a.words), nslookupSetting.MatchString)
	return probesOperands(2)(a)
}

func portProbe(a arguments) ([]Use, error) {
	if len(a.operands) != 2 || !isNumber(a.operands[1]) {
		return nil, instead(badOperands(a), "nc -z HOST PORT")
	}
	return nil, a.probes(a.operands[0])
}

func handshakeProbe(a arguments) ([]Use, error) {
	if len(a.operands) > 0 {
		return nil, badOperands(a)
	}
	return nil, a.probesMatches(hostAndPort, a.valuesOf("-connect"))
}
