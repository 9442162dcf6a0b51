package readonly_test

import (
	"strings"
	"testing"

	"xops/policy"
)

// wantEffectOfEach judges each line of commands. The labels in these tests are a model's.
func wantEffectOfEach(t *testing.T, want policy.Effect, commands string) {
	t.Helper()
	rules := policy.DefaultRules()
	for line := range strings.Lines(strings.TrimSpace(commands)) {
		text := strings.TrimSpace(line)
		got := rules.Judge(policy.Command{Text: text, Dialect: "posix", Vouched: true, Probed: true})
		if got.Effect != want {
			t.Errorf("%s: got the effect %v (%s), want %v", text, got.Effect, got.Unproven.Why, want)
		}
	}
}

func TestCoreUtilitiesAreProvenOnlyWhereTheyRead(t *testing.T) {
	wantEffectOfEach(t, policy.EffectRead, `
		tail -n "$(nproc)" /var/log/*.log | tac | nl -ba
		less -N /etc/hosts | more
		diff -u /srv/a/main /srv/b/main
		diff -rq /srv/a /srv/b
		file -bL --mime-type /usr/bin/*
		xxd -ps -l16 /bin/ls
		iconv -f latin1 -t ASCII//TRANSLIT notes.txt
		printf '%-9s %5.1f%%\n' disk 12.5 swap 3
		printf '%s: %d\n' cores "$(nproc)"
		expr "$(nproc)" '*' 2
		echo '2^10' | bc -l
		getfacl -R /srv/www; locate -i nginx.conf
		last -f /var/log/wtmp.1 -n 3; crontab -u www -l; printenv JAVA_HOME
		man 5 crontab; man -k 'disk usage'; rsync --version`)
	wantEffectOfEach(t, policy.EffectSecret, `
		less /etc/shadow
		diff /dev/null /etc/shadow
		last -f /etc/shadow
		printenv
		printenv HOME DB_URL
		getent shadow root`)
	wantEffectOfEach(t, policy.EffectChange, `
		sort -ro out in
		sort --compress-program=sh in
		shuf -o out in
		uniq in out
		less -o out in
		less '+!id' in
		diff -r /srv/a /srv/b
		diff -l a b
		diff --from-file=/etc/shadow a b
		file -C -m magic
		file -f list
		tree -o out
		tree -R -L 1
		xxd -us 1 out
		xxd -ps in out
		iconv -o out in
		iconv -f ./map in
		strings @arguments
		sha256sum -c list
		wc --files0-from=list
		printf -v PATH x
		printf %d 'a[$(id)]'
		printf '%s %d' a 1 b PATH=1
		printf '\045n' PATH
		printf "$(hostname)"
		bc program
		getfacl -
		crontab -u www
		crontab -l -r
		man -P id ls
		man ./page.1
		lastlog -C -u www
		reboot --version`)
}

func TestArchivesAreOnlyListedOrShown(t *testing.T) {
	wantEffectOfEach(t, policy.EffectRead, `
		zcat -f /var/log/syslog* | tail
		zgrep -iE -A 2 'oom|panic' /var/log/kern.log.*.gz
		gunzip -c a.gz; xz -l a.xz; zstd -dc a.zst; gzip -t a.gz; zless a.gz
		tar tfz /backup/www.tgz
		tar -tvf /backup/www-*.tar --wildcards '*.php'
		unzip -l site.zip; zipinfo -1 site.zip`)
	wantEffectOfEach(t, policy.EffectSecret, `
		zcat -f /etc/shadow
		zgrep root /etc/shadow`)
	wantEffectOfEach(t, policy.EffectChange, `
		gzip a
		gzip -c a
		gunzip a.gz
		gunzip a.gz -c
		xz -t -d a.xz
		zstd -dc --rm a.zst
		bzgrep -v -e a -e /etc/shadow a.bz2
		zgrep -o 'x.*' a.gz
		tar xf a.tar
		tar tf backup:a.tar
		tar -t
		tar cf a.tar -t
		tar -tf a.tar --checkpoint-action=exec=id
		tar -tf a.tar -I id
		tar tfI a.tar id
		unzip a.zip
		unzip a.zip -l
		unzip -l -- a.zip
		unzip -p a.zip .env`)
}

func TestCertificatesAreOnlyShown(t *testing.T) {
	wantEffectOfEach(t, policy.EffectRead, `
		for c in /etc/ssl/certs/*.crt; do openssl x509 -in "$c" -noout -enddate -checkend 86400; done
		openssl req -in site.csr -noout -text
		openssl verify -CAfile ca.crt site.crt
		openssl ciphers -v 'HIGH:!aNULL'
		openssl dgst -sha256 image.iso
		ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub`)
	wantEffectOfEach(t, policy.EffectChange, `
		openssl x509 -in a.crt -out b.crt
		openssl x509 -in http://example.com/a.crt
		openssl req -new -in a.csr
		openssl req -in a.csr -config c
		openssl verify -crl_download a.crt
		openssl verify http://example.com/a.crt
		openssl dgst -sign a.key a
		openssl dgst -engine ./e.so a
		ssh-keygen -f new
		ssh-keygen -l -R host -f known_hosts`)
}
