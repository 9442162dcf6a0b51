package policy

import (
	"slices"
	"strings"

	"xops/internal/base/lazy"
)

// The tables hold lower-case globs: paths are compared without regard to
// case, as some file systems do.

// secretNames are file names. Backups of them count too: see isSecretFileName.
var secretNames = strings.Fields(`
	id_rsa* id_dsa* id_ecdsa* id_ed25519* *_rsa *_dsa *_ed25519 *_ecdsa *.pem *.ppk *.p8 *.pk8 *.p12 *.pfx
	*.pkcs12 *.jks *.jceks *keystore *.keytab *.keyring *.kdbx *.ovpn *.psk *.private *.priv *.jwk *.jwt
	*privkey* *private*key* secring.* krb5cc_* *.nmconnection

	*secret* *credential* *password* *passphrase* *apikey* *api[_\-]key* *access*key* *creds key keys keyfile
	token tokens *[._\-]key *[._\-]keys *[._\-]keyfile *[._\-]token *[._\-]tokens *[._\-]pass *[._\-]pw
	*[._\-]pwd *[._\-]passwd token[_\-]* *key.json *token*.json *service*account*.json *[_\-]sa.json sa.json
	*adminsdk* auth.json auth.conf auth.toml

	shadow gshadow opasswd spwd.db sudoers *htpasswd *htdigest smbpasswd passwd-s3fs .passwd* ntds.dit
	.google_authenticator .xauthority .erlang.cookie

	.env .env[_\-]* *.env .envrc environ vault.yml vault.yaml *.tfstate *.tfvars user-data.txt

	*netrc *npmrc *yarnrc *pypirc pip.conf .dockercfg *s3cfg .boto boto.cfg rclone.conf .terraformrc *msmtprc
	*fetchmailrc ssmtp.conf *kubeconfig* k3s.yaml rke2.yaml

	*pgpass *pg_service.conf .my.cnf .mylogin.cnf debian.cnf client.cnf root.cnf backup.cnf .dbshell .mongorc.js
	userlist.txt redis.conf sentinel.conf users.acl odbc.ini wp-config.php database.yml local_settings.py
	localsettings.php config.inc.php tomcat-users.xml grafana.ini gitlab.rb sssd.conf nslcd.conf
	wpa_supplicant*.conf settings.php configuration.php env.php parameters.yml acme.json wallet.dat

	.*history *_history *_history.txt .histfile .viminfo .lesshst .*.sw[a-p] #*# kcore core.[0-9]* vmcore
	*.hprof swapfile swap.img xops_config.yaml`)

// secretDirs are names of directories that hold secrets, wherever they lie.
var secretDirs = strings.Fields(`
	.ssh .gnupg .aws .azure .kube .docker .oci .xops .xops-* .password-store .m2 .gradle .chef .subversion .terraform.d
	gcloud doctl keyrings creds secret secrets* secret[._\-]* *[._\-]secret *[._\-]secrets credentials
	credentials.d credstore* kubernetes.io~*`)

// secretPaths may be listed, but their content is secret, as is all below
// them. A leading ~ stands for any directory. Copies count too: see placesOf.
var secretPaths = strings.Fields(`
	/etc/pki/*/private /etc/letsencrypt/accounts /etc/nginx/certs /etc/haproxy/certs /etc/wireguard /etc/openvpn
	/etc/dropbear /etc/networkmanager/system-connections /etc/kubernetes/pki /etc/kubernetes/*.conf /etc/rancher
	/etc/ceph/*keyring /etc/sudoers.d /etc/apt/auth.conf.d /etc/xops /etc/vault* /etc/consul* /etc/nomad*
	/etc/*/keys /etc/*/private /etc/*/ssl /etc/*/tls /etc/gitlab-runner /etc/salt/pki /etc/pve/priv
	/etc/letsencrypt/renewal /etc/grafana/ldap.toml /etc/snmp/snmpd.conf /etc/iscsi/iscsid.conf
	/var/spool/cron/atjobs /var/spool/at /run/containerd /run/containers /run/docker /run/runc /run/crun
	/run/k3s /run/user /run/systemd/transient /run/cloud-init/*sensitive* /run/cloud-init/combined*
	/var/lib/xops /var/lib/mysql /var/lib/tailscale /var/lib/etcd /var/lib/sss /var/lib/samba/private
	/var/lib/rancher/*/server /var/lib/docker/containers/*/config.v2.json /var/lib/docker/swarm
	/var/lib/systemd/coredump /var/crash/* /?:/windows/system32/config ~/.config/gh ~/.config/hub ~/.config/op
	~/.config/sops ~/.config/hcloud ~/.git/config`)

// usualSecrets are on most nodes. /home/~ is how the proof spells a home directory.
var usualSecrets = strings.Fields(`
	/etc/shadow /etc/gshadow /etc/ssh/ssh_host_ed25519_key /etc/ssh/ssh_host_rsa_key /proc/1/environ
	/root/.ssh/id_rsa /root/.ssh/id_ed25519 /home/~/.ssh/id_rsa /home/~/.ssh/id_ed25519`)

// No list names every credential file. Where programs keep them, in a home
// directory's hidden files and in services' state, all content counts as
// secret but for the few kinds that are known.
var (
	programState = anyOf(
		`^/var/(lib|db|opt|snap|mail|spool/mail)/.`,
		`^(/root|/var/www|/home/[^/]+|(/.:)?/users/[^/]+)?/\.`,
	)
	knownState = anyOf(
		`/\.(bashrc|bash_profile|bash_logout|profile|zshrc|vimrc)$`,
		`/\.(gitignore|dockerignore|editorconfig|htaccess|nvmrc|git/head)$`,
		`/[^/]*[^/0-9][^/]*\.(log|pid)$`, // 000123.log is a database's data
		`/(dhcpd6?|dhclient6?|dnsmasq)\.leases$`,
		`^/var/lib/(dpkg|apt|logrotate)/`,
	)
)

// publicPath matches what the tables above would wrongly take for a secret.
var publicPath = anyOf(
	`\.pub$`,
	`^/etc/ssl/certs/([^/]*[_-])?(ca|root)([_-](ca|[a-z]?[0-9]+|bundle|certificates|cert))*\.pem$`,
	`^/etc/letsencrypt/live/[^/]+/(cert|chain|fullchain)\.pem$`,
	`^/var/log/[^.]+\.log[.0-9gz]*$`,
	`^/etc/pam\.d/`,
)

// kernelSecret matches process memory, also dumped, and the links by which a
// process's files can be reached under another name. Their metadata is harmless.
var kernelSecret = anyOf(
	`/core$`,
	`^/proc/kmsg$`,
	`^/proc/[^/]+/(task/[^/]+/)?(mem|auxv|pagemap|root|cwd|fd|map_files)(/|$)`,
	`^/sys/firmware/(efi/efivars|qemu_fw_cfg)/`,
)

// These two say in globs what programState and kernelSecret match: see Exclusions.
var (
	unwalkedGlobs = strings.Fields(`
		/proc /dev /sys/firmware */root/.* */var/www/.* */home/*/.* */var/lib/*/.* /users/*/.*`)
	stateGlobs = strings.Fields(`
		*/var/lib/* */var/db/* */var/opt/* */var/snap/* */var/mail/* */var/spool/mail/* */proc/* /.* /?:/users/*/.*`)
)

// readableDevice leaves out the endless ones: tail /dev/zero takes all memory.
var readableDevice = lazy.Compile(`^/dev/(null|stdin|shm(/.*)?)$`)

// ordinaryDevice matches what may be written like any file, though it lies in /dev or /proc.
var ordinaryDevice = anyOf(
	`^/dev/(null|zero|full|u?random)$`,
	`^/dev/(shm|tcp|udp)(/.*)?$`,
	`^/dev/std(in|out|err)$`,
	`^/(dev|proc/self|proc/\$\$)/fd/[0-9]+$`, // what the command itself has open
	`^/dev/(tty|pt[sy]/[0-9]+)$`,             // a session's terminal
)

// openTrees hold no secrets, so their content may be read recursively. A web
// server's conf.d is not among them: password files and keys are often put there.
var openTrees = strings.Fields(`
	/var/log /usr/share/doc /usr/share/man /usr/include /etc/nginx/sites-enabled /etc/nginx/sites-available
	/etc/nginx/snippets /etc/apache2/sites-enabled /etc/apache2/sites-available /etc/apache2/conf-enabled
	/etc/apache2/mods-enabled /etc/logrotate.d /etc/sysctl.d /etc/modprobe.d /etc/security/limits.d
	/etc/ssh/sshd_config.d /etc/udev/rules.d`)

// systemPaths make a write dangerous.
var systemPaths = strings.Fields(`
	/bin /boot /dev /efi /etc /lib /lib32 /lib64 /proc /root /sbin /sys /usr /var/lib /var/spool/cron
	/run/systemd /system /library /?:/windows /?:/program?files* ~/.ssh ~/.xops`)

// alternatives are tried one by one. Each fails at once on most paths, whereas
// one expression for all would be tried at every byte, and a sync rates many paths.
type alternatives []*lazy.Regexp

func anyOf(expressions ...string) (all alternatives) {
	for _, expression := range expressions {
		all = append(all, lazy.Compile(expression))
	}
	return all
}

func (all alternatives) MatchString(p string) bool {
	return slices.ContainsFunc(all, func(one *lazy.Regexp) bool { return one.MatchString(p) })
}
