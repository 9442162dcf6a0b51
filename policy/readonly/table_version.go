package readonly

// versionForms are commands that print a version and exit.
var versionForms = []form{
	{
		names: "nginx -v, nginx -V, apache2 -v, httpd -v, haproxy -v, ssh -V, openssl version, " +
			"openssl version -a, java -version, php -v, node -v, python3 -V, ruby -v, perl -v",
		operands: none,
	},
	{
		names: "bash --version, curl --version, docker --version, gcc --version, git --version, " +
			"java --version, node --version, php --version, psql --version, mysql --version, " +
			"python --version, python3 --version, redis-server --version",
		operands: none,
	},
	{names: "npm --version", operands: inLoginDirectory(none)},
}
