package mask

import "testing"

func checkCommands(t *testing.T, m *Masker, commands ...string) {
	t.Helper()
	for _, command := range commands {
		plain, want := marked(m, withValue(command))
		if got, _ := m.Command(plain); got != want {
			t.Errorf("Command(%q) = %q, want %q", plain, got, want)
		}
	}
}

func TestSecretsTypedIntoACommandAreMasked(t *testing.T) {
	checkCommands(t, newMasker(t),
		"mysql -u root -p«PW» -e 'show databases' | grep shop",
		"PGPASSWORD=«PW» psql -h db 2>&1 | tail -n 3",
		"export API_TOKEN='«PW»' && ./deploy",
		"API_TOKEN=«PW» bash deploy.sh 2>/dev/null",
		`curl -H "Authorization: Bearer «PW»" "https://example.com/$(hostname)" | python3 -m json.tool`,
		`curl -H "Authorization: Bearer «PW»" https://example.com | awk '{print $1}'`,
		"git clone https://kim:«PW»@example.com/node",
		`sudo -u postgres psql -c "ALTER ROLE app PASSWORD '«PW»'"`,
		"sshpass -p «PW» ssh web1 uptime",
		"docker exec -it cache redis-cli -a «PW» ping",
		"docker run --memory 1g -e DB_PASSWORD=«PW» app",
		"docker compose exec -T db mysql -p«PW»",
		"docker login -u ci -p «PW»",
		"kubectl create secret generic db --from-literal=password=«PW»",
		"echo 'kim:«PW»' | sudo chpasswd",
		"echo password=«PW» >> app.ini",
		"sed -i 's/^password=.*/password=«PW»/' app.ini",
		"usermod -p '«$6$PW$PW»' kim",
		"cat > app.ini <<'EOF'\n# kim's\npassword = «PW»\nEOF\nmysql -p«PW»",
		"x=$(mysql -p«PW»); true # token=«PW»",
	)
}

func TestNothingThatCouldExecuteIsHidden(t *testing.T) {
	m := newMasker(t, `evil\w*`)
	m.AddKnown("shutdown")
	checkCommands(t, m,
		"password=«PW»;reboot",
		"password=«PW»&reboot",
		"tool --password «PW»|reboot",
		"tool --password=«PW»>/etc/passwd",
		`tool --password "«PW»$(reboot)"`,
		"tool --password 'x' `evil`",
		"tool 'password=«PW»;reboot'",
		"password=«falcon» reboot now",
		"shutdown -h now",
		"true && ghp_PWPW",
		"echo $(evil)",
		`echo "$(true; evil)"`,
		"(evil)",
		"if evil; then evil; fi",
		"A=1 2>/dev/null evil",
		"tool > evil",
		"tool <(evil)",
		"sudo -u root evil",
		"sudo --unknown x evil",
		"env -u --password reboot",
		"timeout 5 nice -n 1 evil",
		"docker exec web evil",
		"docker --context a compose exec web evil",
		"docker compose run web evil",
		"docker run --entrypoint evil app",
		"kubectl exec web -- evil",
		"find . -exec evil {} +",
		"sed 's/a/evil/e' file",
		"sed '1e evil' file",
		"sh -c 'tool --password PW'",
		"ssh web1 mysql -pPW",
		`eval "token=PW"`,
		"password=reboot; $password",
		"password=reboot; sudo $password",
		"password=reboot; chroot / $password",
		`password=reboot sh -c '$password'`,
		"echo token=PW | cut -d= -f2 | base64 -d | /bin/bash",
		"echo token=PW > f; . ./f",
		"bash <<EOF\ntoken=PW\nEOF",
		"cat <<EOF\n$(evil)\nEOF",
		"cat <<EOF\n'\nEOF\nevil '",
		"echo a\\\n; evil",
		"echo # '\nevil # '",
		"case a in a) evil;; esac",
		"PAGER=evil git log",
		"tar --to-command evil -xf a",
		`mysql -e '\! evil'`,
		`echo evil | awk '{system($0)}'`,
		`echo 'system evil' | mysql`,
	)
}
