package readonly

import (
	"errors"
	"strings"
)

// testForms are the two spellings of the shell's test.
var testForms = []form{
	{names: "test", raw: true, computed: one, output: facts, operands: testOperands},
	{names: "[", raw: true, computed: one, output: facts, effectOnly: true, operands: bracketOperands},
}

const (
	fileTests       = "-b -c -d -e -f -h -L -p -r -s -S -w -x"
	textTests       = "-n -z"
	textComparisons = "= == !="
	fileComparisons = "-nt -ot -ef"
	// ksh and zsh evaluate the operands of these as arithmetic, which can assign and run commands.
	numberComparisons = "-eq -ne -lt -le -gt -ge"
)

func bracketOperands(a arguments) ([]Use, error) {
	last := len(a.words) - 1
	if last < 0 || a.words[last] != "]" {
		return nil, errors.New("] is missing")
	}
	a.words = a.words[:last]
	return testOperands(a)
}

// testOperands allows one test, which ! may turn round. POSIX fixes the meaning of so few words.
func testOperands(a arguments) ([]Use, error) {
	words := a.words
	if len(words) != 2 || !lists(fileTests, words[0]) {
		a.notSafe()
	}
	if len(words) > 1 && words[0] == "!" {
		words = words[1:]
	}
	switch {
	case len(words) == 1 && !isDashed(words[0]):
		return usesOf(Text, words), nil
	case len(words) == 2 && isDashed(words[1]), len(words) == 3 && (isDashed(words[0]) || isDashed(words[2])):
		// It could be taken for an operator.
	case len(words) == 2 && lists(fileTests, words[0]):
		return usesOf(Names, words[1:]), nil
	case len(words) == 2 && lists(textTests, words[0]):
		return usesOf(Text, words[1:]), nil
	case len(words) == 3:
		return comparison(words[1], []string{words[0], words[2]})
	}
	return nil, errOneTest
}

var errOneTest = errors.New("give one test of a file or a text, or one comparison; join tests with && and ||")

func comparison(operator string, sides []string) ([]Use, error) {
	switch {
	case lists(textComparisons, operator):
		return usesOf(Text, sides), nil
	case lists(fileComparisons, operator):
		return usesOf(Names, sides), nil
	case !lists(numberComparisons, operator):
		return nil, errOneTest
	}
	for _, side := range sides {
		if !isComputed(side) && !isNumber(strings.TrimSpace(side)) {
			return nil, errors.New("only numbers can be compared with " + operator)
		}
	}
	return usesOf(Number, sides), nil
}
