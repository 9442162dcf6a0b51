package mask

// Every key that the tables below know holds one of keyCues or shortKeys.
var keyCues = []string{
	"pass", "pw", "secret", "token", "key", "auth", "cred", "psk", "salt", "pepper", "cookie", "community",
	"crypt", "signature", "seed", "sess", "jwt", "hmac", "mnemonic", "privat", "prime",
}

// shortKeys are cues only at the end of a word, since so many words hold them.
var shortKeys = []string{"sig", "pin", "sid", "pat"}

// keyEndings say what a key's last word makes of its value. The first that fits counts.
var keyEndings = []struct {
	need   need
	suffix []string // the word ends in one of these, as dbpassword does
	whole  wordSet  // or it is one of these
}{
	{
		need: noSecret,
		suffix: []string{
			"bypass", "askpass", "nopasswd", "nopassword", "pubkey", "publickey", "hostkey", "gpgkey", "sitekey",
		},
		whole: wordsOf(`compass surpass getpass sshpass lastpass keepass multipass oldpwd chpasswd htpasswd mkpasswd
			gpasswd smbpasswd kpasswd vncpasswd ldappasswd slappasswd monkey hotkey turkey oauth xauth`),
	},
	{
		need:   needAny,
		suffix: []string{"password", "passwd", "passphrase", "passwort", "passcode", "pass", "pwd", "pswd"},
		whole: wordsOf(`pw rootpw bindpw dbpw adminpw userpw psk masterauth authtok mnemonic
			rocommunity rwcommunity rocommunity6 rwcommunity6 trapcommunity`),
	},
	{
		need:   needNonName,
		suffix: []string{"secret", "token", "apikey", "secretkey", "accesskey", "privatekey", "authkey", "passkey"},
		whole:  wordsOf(`community`),
	},
	{
		need:   needMixed,
		suffix: []string{"passwords", "credential", "credentials", "authorization", "sessionid", "sessid"},
		whole:  wordsOf(`creds cred pepper cookie cookies setcookie`),
	},
	{
		need:   needRandom,
		suffix: []string{"key", "keys", "salt", "tokens", "secrets", "auth"},
		whole:  wordsOf(`encrypt encryption seed session sid jwt hmac pat private prime`),
	},
}

// keyPairs overrule keyEndings, by a key's last two words.
var keyPairs = []struct {
	need   need
	before wordSet
	last   wordSet
}{
	{
		need: noSecret,
		before: wordsOf(`proxy fastcgi uwsgi scgi grpc memcached first second last next single multi one two by
			render tests test low high ask`),
		last: wordsOf(`pass`),
	},
	{
		need: noSecret,
		before: wordsOf(`ask no use has is show hide require allow empty update change reset forgot enter invalid
			incorrect wrong skip check lock need needs prompt`),
		last: wordsOf(`password passwd passphrase secret token`),
	},
	{
		need: noSecret,
		before: wordsOf(`existing pull tls page next continuation pagination idempotency max min
			cancellation lease key mountable`),
		last: wordsOf(`secret secrets token tokens`),
	},
	{
		need: noSecret,
		before: wordsOf(`public pub host gpg pgp apt repo cache idempotency partition sort row range foreign unique
			recv kms object s3 dedup site publishable authorized trusted recipient peer lock socket websocket index group
			message issue project node sandbox topology missing unknown duplicate redis verify verification`),
		last: wordsOf(`key keys`),
	},
	{
		need: needNonName,
		before: wordsOf(`api secret access private priv auth authentication encryption encrypt crypt master shared
			preshared app license licence account admin unseal recovery hmac jwt session cookie tsig subscription`),
		last: wordsOf(`key`),
	},
	{need: needMixed, before: wordsOf(`api`), last: wordsOf(`keys`)},
	{need: needMixed, before: wordsOf(`basic redis http proxy registry`), last: wordsOf(`auth`)},
	{need: needAny, before: wordsOf(`snmp ro rw read trap`), last: wordsOf(`community`)},
	{need: needAny, before: wordsOf(`erlang release`), last: wordsOf(`cookie`)},
	{need: needAny, before: wordsOf(`user so token hsm sim card`), last: wordsOf(`pin`)},
	{need: needAny, before: wordsOf(`bind ldap`), last: wordsOf(`credentials credential`)},
	{need: needAny, before: wordsOf(`client shared jwt session app radius cookie webhook`), last: wordsOf(`secret`)},
	{need: needRandom, before: wordsOf(`secret`), last: wordsOf(`id`)},
	{need: needRandom, before: wordsOf(`private`), last: wordsOf(`exponent`)},
}

// loginKeys may have "user:password" as their value.
var loginKeys = wordsOf(`auth credentials creds userpass userpwd`)

// signatures are secrets in the query of a URL, where they grant access, and public elsewhere.
var signatures = wordsOf(`sig signature`)

// keyAfterwords may follow a key's last word and change nothing: password_hash, secret_key_base.
var keyAfterwords = wordsOf(`value val string str text data base b64 base64 hex raw plain plaintext clear hash hashed
	enc encrypted encoded crypted sha sha1 sha2 sha256 md5 bcrypt old new confirm confirmation prod production`)

// aboutWords end keys that say something about a secret, and do not hold one: password_file.
var aboutWords = wordsOf(`file files filename path dir directory location url uri endpoint host server address port
	name names id ids uid uuid guid arn ref reference user username login email type kind format method mode scheme
	algorithm algo alg encoder encryption cipher policy provider backend driver plugin class source store manager
	command cmd helper program script exec env var variable header field param parameter attribute attr column
	prefix suffix pattern regex query filter label prompt message error hint length len size count limit min max
	ttl timeout lifetime age expiry expires expiration interval time date at days version fingerprint accessor
	digest checksum sum enabled required issuer audience scope domain namespace role template stdin fd`)

// publicEntries end the names of a Kubernetes Secret's entries that hold no secret.
var publicEntries = wordsOf(`user username login email host hostname server port name database db namespace
	crt cert ca pub region bucket type`)

// valueLabels bring the value of a key that was given as a name: <add key="Password" value="...">.
var valueLabels = []string{"value", "default", "<string>"}

// nameLabels come before a key that is given as a name.
var nameLabels = wordsOf(`name key variable parameterkey parametername`)

// schemes come before the credentials in an Authorization header.
var schemes = wordsOf(`bearer basic token apikey api-key negotiate ntlm bot key splunk ssws oauth geniekey`)
