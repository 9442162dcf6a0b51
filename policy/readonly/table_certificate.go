package readonly

import (
	"errors"
	"slices"
	"strings"
)

func init() { allForms = append(allForms, certificateForms...) }

// certificateForms show certificates and public keys. They are written for OpenSSL 3.0 and OpenSSH 9.2.
// No form takes a key, a password, an engine, a provider, a configuration or -out.
var certificateForms = []form{
	{
		names: "openssl x509",
		flags: "-noout -text -dates -enddate -startdate -subject -issuer -serial -fingerprint -sha1 -sha256 " +
			"-sha512 -md5 -hash -subject_hash -issuer_hash -modulus -pubkey -purpose -email -ocsp_uri -ocspid",
		valued:         "-checkend -checkhost -checkip -checkemail -ext -inform -nameopt -certopt -dateopt",
		readsFile:      "-in",
		computedValues: "-in -checkend",
		output:         facts,
		operands:       opensslFiles(none),
	},
	{
		// Without -new, -newkey and -x509 it only reads a request.
		names:          "openssl req",
		flags:          "-noout -text -subject -verify -modulus -pubkey",
		valued:         "-inform -nameopt",
		readsFile:      "-in",
		computedValues: "-in",
		effectOnly:     true,
		operands:       opensslFiles(needsOption("-in", none)),
	},
	{
		names:          "openssl crl",
		flags:          "-noout -text -issuer -lastupdate -nextupdate -crlnumber -hash -fingerprint",
		valued:         "-inform -nameopt",
		readsFile:      "-in",
		computedValues: "-in",
		effectOnly:     true,
		output:         facts,
		operands:       opensslFiles(none),
	},
	{
		names:          "openssl pkeyparam, openssl pkcs7",
		flags:          "-noout -text -print_certs",
		readsFile:      "-in",
		computedValues: "-in",
		effectOnly:     true,
		output:         facts,
		operands:       opensslFiles(none),
	},
	{
		names:          "openssl verify",
		flags:          "-verbose -show_chain -partial_chain -x509_strict -no_check_time",
		valued:         "-purpose -verify_hostname -attime",
		readsFile:      "-CAfile -untrusted -trusted",
		computed:       many,
		computedValues: "-CAfile -untrusted -trusted",
		effectOnly:     true,
		output:         facts,
		operands:       opensslFiles(files),
	},
	{
		names:      "openssl dgst, openssl md5, openssl sha1, openssl sha256, openssl sha512",
		flags:      "-c -r -hex -md5 -sha1 -sha224 -sha256 -sha384 -sha512",
		computed:   many,
		effectOnly: true,
		output:     facts,
		operands:   opensslFiles(files),
	},
	{
		names:      "openssl ciphers",
		flags:      "-s -v -V -stdname -tls1 -tls1_1 -tls1_2 -tls1_3",
		effectOnly: true,
		output:     facts,
		operands:   unclustered(anyText),
	},
	{names: "openssl version", flags: "-a -b -d -f -o -p -v", output: facts, operands: none},
	{
		names:          "ssh-keygen",
		flags:          "-l -L -v",
		valued:         "-E",
		readsFile:      "-f",
		computedValues: "-f",
		effectOnly:     true,
		output:         cuts, // it prints a key's comment
		operands:       needsOption("-l -L", needsOption("-f", none)),
	},
}

// opensslFiles rules out a colon, with which the name of a file is a URL to fetch or a store to open.
func opensslFiles(then operandRule) operandRule {
	return unclustered(func(a arguments) ([]Use, error) {
		named := slices.Concat(a.files, a.operands)
		if slices.ContainsFunc(named, func(name string) bool { return strings.Contains(name, ":") }) {
			return nil, errors.New("a URL would be fetched")
		}
		uses, err := then(a)
		computedFiles := slices.DeleteFunc(slices.Clone(a.files), func(name string) bool { return !isComputed(name) })
		return without(":", append(uses, singly(usesOf(Content, computedFiles))...)), err
	})
}
