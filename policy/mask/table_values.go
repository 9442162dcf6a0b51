package mask

// plainWords are never secrets: settings, types, and the words of messages.
// Weak passwords such as "admin", "secret" and "changeme" are not among them.
var plainWords = wordsOf(`
	true false yes no on off none null nil undefined empty unset enable enabled disable disabled auto always never
	required requisite sufficient optional include substack ask prompt stdin default inherit same-origin omit n/a
	allow deny read write read-only any all both manual external internal local plain plaintext cleartext clear
	hidden masked filtered sensitive scrubbed removed omitted encrypted hashed generated random interactive
	files compat sss systemd ldap nis winbind pam file env keyring vault kerberos gssapi oauth oauth2 oidc saml jwt
	bearer basic digest negotiate ntlm publickey keyboard-interactive on_create prohibit-password without-password
	md5 sha1 sha256 sha512 sha-256 sha-512 scram-sha-256 bcrypt argon2 argon2i argon2id scrypt yescrypt pbkdf2 crypt
	hs256 rs256 es256 aes128 aes256 ed25519 rsa2048 rsa4096 base64 utf8 x509 pkcs11 pkcs12 md5sum sha256sum
	string str text bytes byte int integer int32 int64 uint8 uint16 uint32 uint64 bool boolean char varchar
	object array list map
	value values number stringarray strings func function new await async const var let this self type struct

	a an the and or not but for from with without into via per to of in at by as if is are was were be been has have
	had do does did can cannot could may must should shall will would that which when while than then it its you your
	we our they their there here use used using please enter again too only also now still already about after before
	more less most least some other same such each
	ok okay done pass passed fail failed fails failure error errors warning success successful successfully
	valid invalid correct incorrect wrong bad missing unknown expired expires expiry expiration revoked rejected
	denied refused accepted found set reset changed unchanged change changes updated update created deleted saved
	stored loaded provided supplied specified given needed present absent configured available unavailable
	mismatch match matches matched verified verification validation authentication authorization unauthorized
	forbidden permission access timeout locked unlocked pending active inactive refreshed renewed rotated issued
	received sent requested request requests response check checking checks policy strength length quality history
	aging hash hashes hashing field fields option options argument parameter flag input entry database manager
	management protected protection support supported unsupported login name names path format method mode
	information recovery storage store cache agent helper command unable unexpected malformed exceeded exists
	skipped ignored deprecated unused todo tbd see no-op contains contain requires require returns short long weak
`)

// credentialNouns make several words a message, although each alone may be a weak password.
var credentialNouns = wordsOf(`password passwords passphrase token tokens secret secrets key keys credentials
	user username account confirm current old forgot api`)

// referencePrefixes start variables, templates, and values that are kept or encrypted elsewhere.
var referencePrefixes = []string{
	"${", "$(", "$$(", "{%", "<%", "<?", "#{", "%{", "%(", "((", "@{", "=>", "--", maskPrefix,
	"$env:", "$ENV", "$__", "$ANSIBLE_VAULT", "ENC[", "ENC(", "!vault", "!secret", "!Ref", "!Sub", "!env", "!include",
	"env:", "ENV[", "file:", "vault:", "secret:", "ref+", "arn:", "ssm:", "classpath:", "exec:", "cmd:", "fd:",
	"os.environ", "process.env", "projects/", "@Microsoft.KeyVault", "@/", "</", "&#", "&lt;", "[]", `\$`,
	"ssh-rsa ", "ssh-ed25519 ", "ecdsa-sha2-",
}

// publicPrefixes start digests, public keys and certificates.
var publicPrefixes = []string{
	"sha1:", "sha256:", "sha512:", "SHA256:", "MD5:", "sha256-", "sha384-", "sha512-", "sha256/", "h1:",
	"AAAAB3Nza", "AAAAC3Nza", "AAAAE2Vj", "MIIBIjAN", "MIICIjAN", "MIGfMA0", "MFkwEwYH", "MCowBQYD", encodedBegin,
	"<", "age1", "pk_live_", "pk_test_", "nodekey:", "discokey:", "mkey:",
}

var topDirectories = wordsOf(`etc run var home root usr opt srv tmp dev mnt proc sys data app secrets certs Users`)

var fileExtensions = []string{
	".pem", ".key", ".crt", ".cer", ".pub", ".p12", ".pfx", ".jks", ".gpg", ".asc", ".keytab", ".txt", ".json",
	".yml", ".yaml", ".toml", ".xml", ".conf", ".cfg", ".ini", ".env", ".db", ".so", ".sh", ".py", ".go", ".php",
	".js", ".html", ".log", ".gz", ".service", ".jpg", ".png", ".pdf", ".csv",
}
