package readonly

import "strings"

// versionForms are commands that print a version and exit. Each is listed by
// name: to an unknown program, --version may mean anything, or nothing.
var versionForms = []form{
	{
		names: "nginx -v, nginx -V, apache2 -v, httpd -v, haproxy -v, ssh -V, php -v, node -v, " +
			"python3 -V, ruby -v, perl -v",
		output:   facts,
		operands: none,
	},
	{
		names:    eachWith("--version", "bash curl docker gcc git node php psql mysql python python3 redis-server"),
		output:   facts,
		operands: none,
	},
	{
		names: eachWith("--version", "ls cat cp mv sort grep diff tar gzip xz zstd find sed gawk jq make cmake "+
			"g++ cc ld ldd zsh wget rsync file perl ruby python2 nodejs sqlite3 mariadb postgres "+
			"pg_dump redis-cli systemctl journalctl containerd runc dockerd dpkg apt apt-get rpm "+
			"apk pacman flatpak gpg nft iptables lsblk smartctl qemu-system-x86_64 qemu-img vim nano"),
		effectOnly: true,
		output:     facts,
		operands:   none,
	},
	{
		names: "apache2 -V, httpd -V, haproxy -vv, python -V, python2 -V, gcc -v, gcc -dumpversion, " +
			"docker -v, curl -V, psql -V, mysql -V, redis-server -v, redis-cli -v, tmux -V, " +
			"memcached -V, named -v, squid -v, rsyslogd -v, git version, lua -v",
		effectOnly: true,
		output:     facts,
		operands:   none,
	},
	{names: "java -version, java --version", output: facts, operands: javaOperands},
	{names: "npm --version, npm -v", env: npmSettings, output: facts, operands: inLoginDirectory(none)},
	{
		// Otherwise it may fetch the toolchain that a go.mod names, and counts its runs in a file.
		names:      "go version",
		env:        "GOTOOLCHAIN=local XDG_CONFIG_HOME=/dev/null",
		effectOnly: true,
		output:     facts,
		operands:   none,
	},
}

// eachWith returns the names of forms that are one of programs followed by word.
func eachWith(word, programs string) string {
	return strings.Join(strings.Fields(programs), " "+word+", ") + " " + word
}

// javaOperands keeps Java from making a file of counters in /tmp.
func javaOperands(a arguments) ([]Use, error) {
	a.runAs(a.name[0], "-XX:-UsePerfData", a.name[1])
	return none(a)
}
