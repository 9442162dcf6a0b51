package readonly

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"xops/policy/internal/show"
	"xops/policy/shell"
)

// allForms is every command that can be safe.
var allForms = slices.Concat(
	shellForms,
	metadataForms,
	contentForms,
	machineForms,
	processForms,
	accountForms,
	storageForms,
	networkForms,
	packageForms,
	containerForms,
	versionForms,
)

// maxNameWords is the length of the longest name of a form.
const maxNameWords = 3

var formsByName = sync.OnceValue(func() map[string]*form {
	index := map[string]*form{}
	for i := range allForms {
		for name := range strings.SplitSeq(allForms[i].names, ", ") {
			index[name] = &allForms[i]
		}
	}
	return index
})

// FormNames returns the name of every form, such as "ls" and "docker ps", in order.
func FormNames() []string {
	return slices.Sorted(maps.Keys(formsByName()))
}

// proveWords checks words against the form with the longest name that starts
// them, and returns the paths that they use.
func proveWords(words []string, where setting) ([]Use, error) {
	// The forms index into words and join them with spaces, which is sound only for plain ones.
	for _, word := range words {
		if word == "" || strings.TrimLeftFunc(word, shell.IsPlain) != "" {
			return nil, fmt.Errorf("%s is not a plain word", show.Text(word))
		}
	}
	for length := min(len(words), maxNameWords); length > 0; length-- {
		name := strings.Join(words[:length], " ")
		form, found := formsByName()[name]
		if !found {
			continue
		}
		uses, err := form.prove(words[length:], where)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return uses, nil
	}
	return nil, unknownProgram(words[0])
}

// unknownProgram names the subcommands of program that do have a form, if any.
func unknownProgram(program string) error {
	var subcommands []string
	for name := range formsByName() {
		if subcommand, found := strings.CutPrefix(name, program+" "); found {
			subcommands = append(subcommands, subcommand)
		}
	}
	if len(subcommands) == 0 {
		return fmt.Errorf("%s is not a known read-only program", show.Text(program))
	}
	slices.Sort(subcommands)
	return fmt.Errorf("%s is read-only only with: %s", program, strings.Join(subcommands, ", "))
}
