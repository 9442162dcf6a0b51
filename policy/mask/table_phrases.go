package mask

// phrases are the forms that neither a key nor an option gives away.
var phrases = []phrase{
	// SQL.
	{cues: "identified ", form: `identified (?:with WORD )?(?:by|as) (?:password |values )?QUOTED`, need: needAny},
	{cues: "identified by ", before: true, form: `(?:user|to) WORD identified by ([\w#$]+)`, need: needAny},
	{cues: "password '|password \\'|password e'|password(", form: `password(?: e?|\()QUOTED`, need: needAny},
	{cues: "set password ", form: `set password for WORD = QUOTED`, need: needAny},
	{cues: "crypt('", form: `crypt\(QUOTED`, need: needAny},
	{
		cues: "sqlplus |rman |expdp |impdp |sqlldr ",
		form: `\w+ OPTIONS(?:target |userid=)?['"]?\w+/([^\s@'"]+)`, need: needAny,
	},
	{cues: "jdbc:oracle:", form: `jdbc:oracle:\w+:\w+/([^\s@]+)@`, need: needAny},
	{cues: "@tcp(|@unix(", before: true, form: `\w:([^\s:'"]+)@(?:tcp|unix)\(`, need: needAny},

	// Redis.
	{
		cues: " on ",
		form: ` on (?:[~&+%-]\S* |[a-z-]+payload )*(?:>([^\s'"]+)(?: >([^\s'"]+))?|#([0-9a-f]{64}))`,
		need: needAny,
	},
	{cues: "setuser ", form: `setuser WORD (?:WORD )*?['"]?>([^\s'"]+)`, need: needAny},
	{cues: "auth-pass ", form: `auth-pass WORD SECRET`, need: needAny},
	{cues: `"auth" "`, form: `"auth" (?:"[^"]*" )?"([^"]+)"`, need: needAny},
	{cues: "auth ", form: `(?-i:AUTH) (?:[a-z]\w* )?(\S+)$`, need: needMixed},
	{cues: "> auth ", form: `> auth (?:WORD )?SECRET$`, need: needAny},
	{cues: "requirepass |masterauth ", form: `\w+ SECRET(?:$|['"]| -)`, need: needAny},

	// Daemons.
	{cues: "stats auth ", form: `stats auth [^\s:]+:(\S+)`, need: needAny},
	{cues: "insecure-password ", form: `insecure-password SECRET`, need: needAny},
	{cues: "machine |default login ", form: `(?:machine WORD|default) (?:login WORD )?password SECRET`, need: needAny},
	{cues: ": psk |: eap |: xauth |: ntlm ", form: `: \w+ (?:QUOTED|(0[sx]\S+))`, need: needAny},
	{cues: "rocommunity|rwcommunity", form: `r[ow]community6? SECRET`, need: needAny},
	{cues: "com2sec", form: `com2sec6? WORD WORD SECRET`, need: needAny},
	{cues: "trapsink |trap2sink |informsink ", form: `\w+ WORD SECRET`, need: needAny},
	{
		cues: "createuser ",
		form: `createuser (?:-e WORD )?WORD (?:md5|sha\S*) SECRET(?: (?:des|aes\S*) SECRET)?`,
		need: needAny,
	},
	{cues: "{plain}|{cleartext}|{noop}|{crypt}", form: `\{\w+\}([^\s:'"<}][^\s:'"<]*)`, need: needAny},
	{cues: "authinfo:", form: `authinfo:.*"P[:=]([^"]+)"`, need: needAny},
	{cues: "allow ", form: `allow \w+:(?:"([^"]+)"|([^\s/:]+))(?: read-only)?$`, need: needMixed},
	{cues: "$user", form: `\$USER\d+\$=(\S+)`, need: needMixed},
	{cues: "register =>", form: `register => [^\s:]+:([^\s:@]+)`, need: needAny},
	{cues: "auth plain ", form: `auth plain (\S+)`, need: needRandom},
	{cues: ":cl:", form: `:CL:(\S+)`, need: needAny},
	{cues: "{default_pass,|{password,", form: `\{\w+,\s*(?:<<)?"([^"]+)"`, need: needAny},
	{cues: "monitor ", form: `monitor \S+@\S+ \d+ WORD SECRET (?:master|slave|primary|secondary)`, need: needAny},
	{cues: "rootpw ", form: `rootpw (?:--\w+ )+SECRET`, need: needAny},
	{
		cues: "password password |password_again password |password-again password ",
		form: `WORD password ([^\s'"]+)`,
		need: needAny,
	},
	{cues: "hex:|ascii:", before: true, form: `\d (?:md5|sha\d*|aes\d*) (?:hex|ascii):(\S+)`, need: needAny},
	{cues: "--token |token: ", form: `(?:--token|token:) "?([a-z0-9]{6}\.[a-z0-9]{16})\b`, need: needAny},
	{cues: "::server:|::node:", form: `::\w+:(\w+)`, need: needRandom},
	{cues: ".atlasv1.", form: `\.atlasv1\.([\w=-]+)`, need: needRandom},
	{cues: "8q~|7q~", before: true, form: `(?-i)\b([\w.~-]{3}\dQ~[\w.~-]{31,34})`, need: needAny},
	{cues: `"d":|"p":|"q":|"k":|"dp":|"dq":|"qi":`, form: `"\w+":\s*"([\w-]{40,})"`, need: needRandom},

	// Network gear: Cisco, FRR, Juniper, Fortinet, Huawei, VyOS.
	{cues: "enable secret |enable password ", form: `enable \w+ (?:level \d+ )?(?:\d |sha512 )?(\S+)$`, need: needAny},
	{cues: "password 0 |password 5 |password 7 |password 8 |password 9 ", form: `password \d (\S+)$`, need: needAny},
	{cues: "secret 0 |secret 4 |secret 5 |secret 7 |secret 8 |secret 9 ", form: `secret \d (\S+)$`, need: needAny},
	{cues: "key 0 |key 6 |key 7 |key-string ", form: `key(?:-string)? (?:\d )?(\S+)$`, need: needNonName},
	{
		cues: "username |neighbor ",
		form: `\w+ WORD (?:privilege \d+ )?(?:password|secret) (?:\d )?(\S+)$`,
		need: needAny,
	},
	{cues: "snmp-server community |snmp community ", form: `WORD community SECRET`, need: needAny},
	{cues: "snmp-server host ", form: `WORD host WORD (?:traps |informs )?version (?:1|2c) (\S+)`, need: needAny},
	{
		cues: "snmp-server user ",
		form: `.* auth (?:md5|sha\S*) (\S+)(?: priv (?:aes \d+ |aes\S* |3?des )?(\S+))?`,
		need: needAny,
	},
	{cues: "tacacs-server |radius-server |isakmp key ", form: `\S+ (?:WORD )*?key (?:\d )?SECRET`, need: needAny},
	{cues: "message-digest-key |authentication-key ", form: `\S+ (?:\d+ md5 )?(?:\d )?SECRET`, need: needNonName},
	{
		cues: "pre-shared-key |pre-shared-secret |wpa-psk |plaintext-password ",
		form: `\S+ (?:local |remote |ascii-text |ascii |cipher |simple )?(?:\d )?SECRET;?$`, need: needAny,
	},
	{cues: " enc ", before: true, form: `set \S+ ENC (\S+)`, need: needRandom},
	{
		cues: "password cipher |password irreversible-cipher |password simple ",
		form: `password WORD (\S+)$`,
		need: needAny,
	},

	// Web addresses that are credentials.
	{cues: "hooks.slack.com/", form: `hooks\.slack\.com/\w+/([\w/]{24,})`, need: needMixed},
	{cues: "/api/webhooks/", form: `/api/webhooks/\d+/([\w-]+)`, need: needRandom},
	{cues: "/incomingwebhook/", form: `/incomingwebhook/([\w/-]+)`, need: needAny},
	{cues: "/hooks/|/webhook/|hc-ping.com/", form: `[^/]*/(?:\w+/)?([\w-]{24,}(?:/\w{24,})?)`, need: needRandom},
	{cues: ", signature=", form: `, Signature=([0-9a-f]{64})`, need: needRandom},
	{cues: "?code=|&code=|?ticket=|&ticket=", form: `.\w+=([\w.%/=-]+)`, need: needRandom},

	// Commands that take a secret as an operand, or from a pipe.
	{
		cues: "chpasswd", before: true,
		form: `(?:echo|printf) OPTIONS\\?['"]?[\w.-]+:(.+?)(?:\\n)?\\?['"]?\s*\|[^|]*chpasswd`,
		need: needAny,
	},
	{cues: "chpasswd", form: `chpasswd OPTIONS<<<\s*['"]?[\w.-]+:([^\s'"]+)`, need: needAny},
	{
		cues: "--stdin|--password-stdin|sudo -s|--passphrase-fd|cryptsetup |kinit |--with-token", before: true,
		form: `(?:echo|printf) OPTIONS(?:['"]%s\S* )?SECRET\s*\|[^|]*` +
			`(?:passwd.* --stdin|--password-stdin|(?-i:sudo -S)|--passphrase-fd|cryptsetup|kinit|--with-token)`,
		need: needAny,
	},
	{
		cues: "echo -e |printf ",
		form: `(?:echo -e|printf) ['"]([^\s'"\\]+)\\n([^\s'"\\]+)(?:\\n)?['"]\s*\|[^|]*passwd`, need: needAny,
	},
	{cues: "htpasswd -", form: `htpasswd OPTIONS(?-i:-\w*(?:nB?b|bB?n))\w* OPTIONS[^\s-]\S* SECRET`, need: needAny},
	{
		cues: "htpasswd -|mosquitto_passwd -",
		form: `\w+ OPTIONS(?-i:-[^\sn]*b[^\sn]*) OPTIONS[^\s-]\S* WORD SECRET`,
		need: needAny,
	},
	{cues: "add_user |change_password |authenticate_user ", form: `\w+ [\w'"@.-]+ SECRET(?:$|\s*[;&|])`, need: needAny},
	{cues: "mysqladmin ", form: `mysqladmin .*\bpassword SECRET`, need: needAny},
	{cues: "openssl passwd ", form: `openssl passwd (?:-salt WORD |-\w+ )*SECRET\)?$`, need: needNonName},
	{cues: "-passin |-passout |-pass |-password ", form: `WORD ['"]?pass:SECRET`, need: needAny},
	{cues: "wpa_passphrase ", form: `wpa_passphrase (?:"[^"]*"|WORD) SECRET`, need: needNonName},
	{cues: "vault login |operator unseal ", form: `\w+ \w+ OPTIONS([^\s'";]+)`, need: needRandom},
	{cues: "alias set |config host add ", form: `(?:\w+ ){2,4}http\S+ WORD SECRET`, need: needAny},
	{cues: `send "|send -- "`, form: `send (?:-- )?"([^\s"\\]+)\\[rn]"`, need: needMixed},
	{cues: "net user ", form: `net user WORD SECRET /`, need: needAny},
	{cues: "convertto-securestring ", form: `WORD (?:-string |-asplaintext |-force )*QUOTED`, need: needAny},

	// Calls whose arguments have no names.
	{
		cues: "mysqli_connect(|mysql_connect(|mysqli(|pdo(|getconnection(|dbi->connect(",
		form: `[^(]+\(\s*(?:(?:"[^"]*"|'[^']*'|[$\w]+)\s*,\s*){2}QUOTED`, need: needAny,
	},
	{cues: "auth=(|basicauth(|.login(|.auth(", form: `[^(]+\(\s*['"][^'"]*['"],\s*QUOTED`, need: needAny},
}
