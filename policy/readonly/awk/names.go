package awk

import (
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
)

var (
	keywords = strings.Fields(`BEGIN END else do break continue next nextfile exit return delete in`)
	// headers are the keywords after whose parentheses a statement starts.
	headers   = strings.Fields(`if while for`)
	functions = strings.Fields(`length substr index split sub gsub gensub match sprintf tolower toupper int
		sqrt exp log sin cos atan2 rand srand strftime systime mktime strtonum asort asorti patsplit
		isarray and or xor lshift rshift compl fflush`)
	// reserved are the other words that are not variables to some awk, even without parentheses.
	reserved = strings.Fields(`system close func switch case default`)

	builtinVariables = strings.Fields(`FILENAME SUBSEP RSTART RLENGTH CONVFMT OFMT IGNORECASE FPAT FIELDWIDTHS`)
	// Every variable through which an awk reaches outside has four capitals or more, and no small letter.
	mayBeBuiltin = lazy.Compile(`^[A-Z][A-Z_]{3,}$`)
	variableName = lazy.Compile(`^[A-Za-z_]\w*$`)
)

// CheckVariable accepts the name of a variable that means nothing outside the program.
func CheckVariable(name string) error {
	if !variableName.MatchString(name) || slices.Contains(reserved, name) {
		return fmt.Errorf("%s is not a plain variable, nor a function that only computes", show.Text(name))
	}
	if mayBeBuiltin.MatchString(name) && !slices.Contains(builtinVariables, name) {
		return fmt.Errorf("%s may reach beyond the input; name a variable of your own in small letters", show.Text(name))
	}
	return nil
}
