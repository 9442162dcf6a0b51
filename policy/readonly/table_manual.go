package readonly

func init() { allForms = append(allForms, manualForms...) }

// manualForms show the system's manuals. They are written for man-db 2.11.
var manualForms = []form{
	{
		// A name with a slash would be a file to format, and is no identifier.
		// At any other width than 80, man keeps no formatted copy.
		names:      "man",
		flags:      "-a -f -k -w --all --apropos --whatis --where",
		effectOnly: true,
		env:        "MANOPT= MANPAGER=cat PAGER=cat MANWIDTH=100",
		output:     facts,
		operands:   optionsFirst(manOperands),
	},
	{names: "apropos, whatis", flags: "-a -e -l -r -w", valued: "-s", effectOnly: true, output: facts, operands: keywords},
}

// keywords hold nothing that the scripts of the BSDs could take for code.
var keywords = eachMatches(`\w[\w .:+-]*`)

func manOperands(a arguments) ([]Use, error) {
	if a.has("-k", "--apropos") {
		return keywords(a)
	}
	return identifiers(a)
}
