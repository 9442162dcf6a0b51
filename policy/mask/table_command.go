package mask

import "xops/internal/base/lazy"

// interpreters run their arguments or their input as code. A version at the end of a name is ignored.
var interpreters = wordsOf(`sh bash dash ash ksh mksh zsh csh tcsh fish busybox eval trap alias su ssh xargs parallel
	at batch crontab watch script expect python perl ruby node php lua tclsh pwsh powershell cmd iex invoke-expression`)

// runsArguments are programs of which any argument may be a program, or code.
var runsArguments = wordsOf(`awk gawk mawk find make chroot nsenter unshare flock setsid stdbuf ionice taskset chrt
	strace ltrace gdb perf runuser sg pkexec setpriv systemd-run start-stop-daemon screen tmux lxc incus pct qm
	ansible salt builtin coproc`)

// runningNames are parts of the names of options and variables whose values are run.
var runningNames = []string{
	"command", "cmd", "exec", "program", "script", "hook-", "helper", "askpass", "pager", "editor", "shell", "rsh",
	"entrypoint", "preload", "bash_env", "path",
}

// shellEscapes make awk or a database client run a program.
var shellEscapes = []string{`\!`, "system ", "system(", "getline", "PROGRAM ", ".shell"}

// sedExecutes matches the e command and the e flag of GNU sed, and a little more.
var sedExecutes = lazy.Compile(`(?:^|[^\w-]|\d)[gpiImM]*e[gpiImM\d]*(?:$|[\s;}w])|(?:^|[;{\n])[\s\d,$]*e`)

var keywords = wordsOf(`if then else elif fi while until do done ! { }`)

var wrappers = map[string]wrapper{
	"sudo":    {flags: wordsOf("-E -H -n -S --"), valued: wordsOf("-u -g")},
	"doas":    {flags: wordsOf("-n"), valued: wordsOf("-u")},
	"env":     {flags: wordsOf("-i"), valued: wordsOf("-u")},
	"nice":    {valued: wordsOf("-n")},
	"timeout": {valued: wordsOf("-s -k"), operands: 1},
	"sshpass": {flags: wordsOf("-e"), valued: wordsOf("-p -f")},
	"nohup":   {},
	"time":    {},
	"exec":    {},
	"command": {},
}

var containerTools = wordsOf(`docker podman nerdctl docker-compose kubectl oc`)

// containerWrapper is "docker exec" and the like. Its operands are the verb and the container.
var containerWrapper = wrapper{
	flags:    wordsOf("-i -t -it -ti -d -T --rm --detach --"),
	valued:   wordsOf("-e --env -u --user -w -v -p -n -c --name --network --restart"),
	operands: 2,
}
