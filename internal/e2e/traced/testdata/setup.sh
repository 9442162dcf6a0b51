#!/bin/sh
# Makes the root look like a node in use, and gives the commands something to read.
# It runs once, in a sandbox, and stands in for the packages' own scripts.

mkdir -p /root /run/lock /var/tmp /var/log/journal /var/log/nginx /var/lib/nginx /var/spool/cron/crontabs \
	/var/lib/apt/lists/partial /var/cache/apt/archives/partial /var/lib/dpkg/updates /usr/local/bin
echo 'nameserver 127.0.0.53' >/etc/resolv.conf
printf '127.0.0.1 localhost\n127.0.1.1 node\n' >/etc/hosts
printf 'passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n' >/etc/nsswitch.conf
echo node >/etc/hostname
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
echo 'tmpfs /tmp tmpfs defaults 0 0' >/etc/fstab
ln -sf /proc/self/mounts /etc/mtab
ln -sf /usr/share/zoneinfo/Etc/UTC /etc/localtime
touch /var/log/wtmp /var/log/btmp /var/log/lastlog /run/utmp
echo '0 0 * * * true' >/var/spool/cron/crontabs/root
for account in sshd postfix postgres haproxy; do
	useradd --system "$account"
done
groupadd --system postdrop
pwconv
for part in auth account password session session-noninteractive; do
	echo "${part%-*} required pam_permit.so" >"/etc/pam.d/common-$part"
done
cp /usr/share/postfix/main.cf.debian /etc/postfix/main.cf
cp /usr/share/openssh/sshd_config /etc/ssh/sshd_config
cp -r /usr/share/ufw/iptables/*.rules /usr/share/ufw/ufw.conf /etc/ufw/
mkdir -p /run/sshd /var/log/apache2 /run/apache2 /usr/local/lib/docker/cli-plugins
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
ln -s ../mods-available/mpm_event.load ../mods-available/authz_core.load /etc/apache2/mods-enabled/
ln -s /opt/conda/bin/docker-compose /usr/local/lib/docker/cli-plugins/
chmod 440 /etc/sudoers /etc/sudoers.d/*
cp /usr/share/postfix/master.cf.dist /etc/postfix/master.cf
touch /etc/dovecot/dovecot.conf /etc/samba/smb.conf
rpm --initdb
mkdir /root/.kube
cat >/root/.kube/config <<END
current-context: test
contexts: [{name: test, context: {cluster: test}}]
clusters: [{name: test, cluster: {server: "http://127.0.0.2"}}]
END
echo 'permit nopass root' >/etc/doas.conf

mkdir -p /var/cache/man /var/lib/plocate
mandb -q -f /usr/share/man/man1/bash.1.gz || true
updatedb.plocate -l 0 -U /etc

cd /srv/work || exit
mkdir folder
printf 'alpha 1\nbeta 2\ngamma 3\n' | tee a.txt folder/c.txt >b.txt
echo '{"a": [1, 2], "b": "alpha"}' >a.json
for compressor in gzip bzip2 xz zstd lz4; do
	"$compressor" -c a.txt >"a.$compressor"
done
mv a.gzip a.gz
mv a.bzip2 a.bz2
mv a.zstd a.zst
tar -cf a.tar a.txt folder
tar -czf a.tar.gz a.txt folder
zip -qr a.zip a.txt folder
openssl req -x509 -newkey ed25519 -nodes -subj /CN=node -keyout /tmp/key -out a.crt 2>/dev/null
openssl req -new -key /tmp/key -subj /CN=node -out a.csr
cp /etc/ssh/ssh_host_ed25519_key.pub a.pub
echo 'services: {web: {image: web}}' >compose.yaml
truncate -s 4M disk.img
mkfs.ext4 -q disk.img

# A repository with two commits, a stash, a tag, a remote and a change.
git config --global user.name Tester
git config --global user.email tester@example.test
git init -q -b main
git add a.txt b.txt folder
git commit -qm first
echo 'delta 4' | tee -a a.txt >>b.txt
git commit -qam second
git tag -am first v1
git remote add origin http://127.0.0.9/repository
echo 'stashed 5' >>a.txt
git stash -q
echo 'epsilon 5' | tee -a a.txt >>b.txt

# The same, with a program in the settings that take one. The program does nothing.
cp -a /srv/work /srv/planted
cd /srv/planted || exit
ln -s /bin/true /usr/local/bin/planted
echo '* diff=planted' >.gitattributes
for key in core.fsmonitor core.pager core.editor core.sshCommand core.askPass core.alternateRefsCommand \
	diff.external diff.planted.command diff.planted.textconv gpg.program credential.helper pager.log; do
	git config "$key" planted
done
git config log.showSignature true
ln -s /usr/local/bin/planted .git/hooks/post-index-change
ln -s /usr/local/bin/planted .git/hooks/reference-transaction
