package config

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/sshx"
)

var (
	withoutBrackets = strings.NewReplacer("[", "", "]", "")
	plainArgument   = lazy.Compile(`^[A-Za-z0-9_%][A-Za-z0-9_.@%-]*$`)
)

// setRoute carries over ProxyJump or ProxyCommand.
func (im *Import) setRoute(
	ctx context.Context, id string, n *ImportedNode, settings sshSettings, leadsTo []string,
) error {
	jumps := settings.text("proxyjump")
	if command := settings.text("proxycommand"); command != "" {
		jumps = jumpOfCommand(command)
		if jumps == "" {
			return setProxyCommand(id, n, settings)
		}
	}
	if jumps == "" {
		return nil
	}
	chain := strings.Split(settings.tokens().Replace(jumps), ",")
	n.ProxyJump = withoutBrackets.Replace(strings.Join(chain, "+"))
	return im.add(ctx, n.ProxyJump, lastHopArgs(chain), append(slices.Clone(leadsTo), id))
}

func setProxyCommand(id string, n *ImportedNode, settings sshSettings) error {
	if settings.isOn("proxyusefdpass") {
		return fmt.Errorf("%w, since the ProxyCommand of %s passes a descriptor (ProxyUseFdpass); "+
			"write the node by hand, with a proxy_command that uses stdin and stdout", errCannotImport, id)
	}
	n.ProxyCommand = settings.first("proxycommand")

	// %n and %k stand for the name given to ssh, which a jump host's ID need not be.
	name := settings.first("host")
	probe := &sshx.Node{
		ID:           name,
		Address:      n.Address,
		Port:         cmp.Or(n.Port, defaultPort),
		User:         n.User,
		HostKeyAlias: n.HostKeyAlias,
		ProxyCommand: n.ProxyCommand,
	}
	line, err := probe.ProxyLine()
	if err != nil {
		return fmt.Errorf("%w, because of the ProxyCommand of %s: %w", errCannotImport, id, err)
	}
	if name != id {
		n.ProxyCommand = strings.ReplaceAll(line, "%", "%%")
	}
	return nil
}

// jumpOfCommand returns [user@]host[:port] for a command that means no more than
// ProxyJump, such as `ssh -q -W %h:%p gate`. For any other it returns "".
func jumpOfCommand(command string) string {
	words := strings.Fields(strings.TrimPrefix(command, "exec "))
	if len(words) == 0 || path.Base(words[0]) != "ssh" {
		return ""
	}
	values, ok := parseJumpArgs(words[1:])
	forward := withoutBrackets.Replace(strings.Trim(values["-W"], `"'`))
	if !ok || forward != "%h:%p" || !plainArgument.MatchString(values[""]) {
		return ""
	}

	jump := values[""]
	if user, given := values["-l"]; given {
		if !plainArgument.MatchString(user) || strings.Contains(jump, "@") {
			return ""
		}
		jump = user + "@" + jump
	}
	if port, given := values["-p"]; given {
		if !plainArgument.MatchString(port) {
			return ""
		}
		jump += ":" + port
	}
	return jump
}

// parseJumpArgs returns the values of -W, -l and -p, and under "" the
// destination. It fails at anything else but options without effect on a jump.
func parseJumpArgs(args []string) (values map[string]string, ok bool) {
	values = map[string]string{}
	for i := 0; i < len(args); i++ {
		option, value := "", args[i]
		if flags, isOption := strings.CutPrefix(args[i], "-"); isOption {
			flags = strings.TrimLeft(flags, "qaxT")
			if flags == "" {
				continue
			}
			option, value = "-"+flags[:1], flags[1:]
		}
		if option != "" && value == "" && i+1 < len(args) {
			i++
			value = args[i]
		}
		_, repeated := values[option]
		if repeated || !slices.Contains([]string{"", "-W", "-l", "-p"}, option) {
			return nil, false
		}
		values[option] = value
	}
	return values, true
}

// lastHopArgs asks for the last hop as ssh does, with the others as its own -J. An
// ssh:// address would not do: it takes no IPv6 address, and no @ in a user.
func lastHopArgs(chain []string) []string {
	var args []string
	last := len(chain) - 1
	if last > 0 {
		args = append(args, "-J", strings.Join(chain[:last], ","))
	}
	host := chain[last]
	if at := strings.LastIndexByte(host, '@'); at >= 0 {
		args = append(args, "-l", host[:at])
		host = host[at+1:]
	}
	if name, port, err := net.SplitHostPort(host); err == nil {
		args = append(args, "-p", port)
		host = name
	}
	return append(args, "--", withoutBrackets.Replace(host))
}
