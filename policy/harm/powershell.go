package harm

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"sync"

	"xops/policy/internal/show"
)

const removeItem = "remove-item ri rm del erase rd rmdir"

// windowsHarms is harms for PowerShell and cmd, all in lower case. Here -name
// is a PowerShell parameter, or any prefix of it.
var windowsHarms = []harm{
	{Blocked, removeItem, "@root -recurse|'-rf|'-fr|/s !-whatif", "removes the root directory"},
	{Blocked, "format", "@disk", "formats a drive"},
	{Blocked, "format-volume clear-disk", "!'-whatif", "erases a disk"},
	{Blocked, "diskpart", "~clean", "erases a disk"},

	{Dangerous, removeItem, "-recurse|'-rf|'-fr|/s !'-whatif", "removes recursively"},
	{Dangerous, "remove-partition initialize-disk diskpart sdelete bcdedit clear-content clear-eventlog remove-eventlog", "!/enum", "destroys data"},
	{Dangerous, "robocopy", "/mir|/purge", "deletes files"},
	{Dangerous, "cipher", "/w*", "wipes free space"},
	{Dangerous, "vssadmin wbadmin reg schtasks wevtutil", "delete|/delete|cl|clear-log", "deletes system data"},
	{Dangerous, "wmic", "delete|terminate|reboot|shutdown", "deletes or stops something"},
	{Dangerous, "restart-computer stop-computer", "", "takes the machine down"},
	{Dangerous, "shutdown", "!/a|'-a|'-c", "takes the machine down"},
	{Dangerous, "stop-service spsv remove-service stop-process spps taskkill stop-vm remove-vm stop-website remove-website", "", "stops a service or process"},
	{Dangerous, "set-service", "disabled|stopped", "stops a service"},
	{Dangerous, "sc net iisreset", "stop|delete|disabled|/stop", "stops a service"},
	{Dangerous, "net", "^user|localgroup /delete|/del|/add|/active:no", "changes accounts"},
	{Dangerous, "remove-localuser disable-localuser new-localuser add-localgroupmember remove-aduser disable-adaccount", "", "changes accounts"},
	{Dangerous, "set-netfirewallprofile", "false|$false|0|*:false|*:$false|block", "opens or closes the firewall"},
	{Dangerous, "remove-netfirewallrule disable-netfirewallrule disable-netadapter remove-netipaddress remove-netroute", "", "cuts the network or opens the firewall"},
	{Dangerous, "netsh", "off|reset|delete|disable*|*=disable*", "cuts the network or opens the firewall"},
	{Dangerous, "set-mppreference", "'-disable*", "turns protection off"},
	{Dangerous, "uninstall-windowsfeature remove-windowsfeature uninstall-package", "", "removes software"},
	{Dangerous, "invoke-sqlcmd", "~sql", "drops or deletes data"},
}

var (
	windowsHarmsByProgram = sync.OnceValue(func() map[string][]harm { return byProgram(windowsHarms) })

	driveLetter     = regexp.MustCompile(`^[a-z]:\\?$`)
	windowsForkBomb = regexp.MustCompile(`^\s*%0\s*\|\s*%0\s*$`)
	cmdSwitches     = regexp.MustCompile(`^(/[a-z])+$`)
	cmdCondition    = regexp.MustCompile(`^(?i)(/i )?(not )?((exist|defined|errorlevel) \S+|\S+==\S+) `)
)

// runWindows is run for the commands of PowerShell and cmd. Others, such as
// git or docker, are the same programs as anywhere.
func (s *search) runWindows(name string, args []string, input string) (output string, known bool) {
	line := strings.Join(args, " ")
	var lower []string
	for _, arg := range args {
		switch arg = strings.ToLower(arg); {
		case cmdSwitches.MatchString(arg): // /s/q
			for i := 0; i < len(arg); i += 2 {
				lower = append(lower, arg[i:i+2])
			}
		case listed(`\ \* %systemdrive%\ $env:systemdrive\ $env:systemdrive\*`, arg):
			lower = append(lower, "/")
		default:
			lower = append(lower, strings.Split(arg, ",")...)
		}
	}
	rows := windowsHarmsByProgram()[name]
	s.judge(rows, name, lower, input)
	switch {
	case listed("invoke-webrequest iwr invoke-restmethod irm", name), strings.Contains(name, ".downloadstring"):
		s.effect("curl", args, "")
		return downloaded, true
	case listed("invoke-expression iex", name):
		if strings.Contains(strings.ToLower(line), ".downloadstring") {
			line = downloaded
		}
		return s.script(line+"\n"+input, "", powershell), true
	case listed("start-process saps start call .", name):
		return s.run(slices.DeleteFunc(strings.Fields(line), func(a string) bool { return listed("-filepath -argumentlist /b /wait", strings.ToLower(a)) }), input), true
	case listed("get-childitem gci ls dir", name) && s.meets([]string{"-recurse"}, lower, ""):
		return wholeTree + strings.Join(operandsOf(lower), " "), true
	case listed("where-object where ?", name):
		return input, true
	case listed(removeItem, name) && strings.HasPrefix(input, wholeTree):
		s.write(Remove, cmp.Or(input[len(wholeTree):], "."))
	case strings.HasPrefix(name, "[") && strings.Contains(name, "directory]::delete"):
		s.raise(rated(Dangerous, "%s removes recursively", show.Text(name)))
	case s.syntax == cmdExe && cmdCondition.MatchString(name+" "+line):
		return s.script(cmdCondition.ReplaceAllString(name+" "+line, ""), input, cmdExe), true
	case s.syntax == cmdExe && name == "for" && slices.Contains(lower, "do"):
		return s.run(args[slices.IndexFunc(args, func(a string) bool { return strings.ToLower(a) == "do" })+1:], input), true
	}
	return unknown, rows != nil
}

// wholeTree stands for the output of a recursive listing of the path that follows it.
const wholeTree = "$_tree"

// windowsShell searches what powershell, pwsh or cmd is asked to run.
func (s *search) windowsShell(name string, args []string, input string) string {
	in := powershell
	if name == "cmd" {
		in = cmdExe
	}
	for i, arg := range args {
		switch arg = strings.ToLower(arg); {
		case listed("/c /k", arg), len(arg) > 1 && strings.HasPrefix("-command", arg):
			return s.script(strings.Join(args[i+1:], " ")+"\n"+input, "", in)
		case i+1 < len(args) && (arg == "-ec" || len(arg) > 1 && strings.HasPrefix("-encodedcommand", arg)):
			utf16, _ := base64.StdEncoding.DecodeString(args[i+1])
			return s.script(strings.ReplaceAll(string(utf16), "\x00", ""), input, in)
		}
	}
	return s.script(strings.Join(operandsOf(args), " ")+"\n"+input, "", in)
}
