package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	maxProblems    = 20 // reported at once
	maxListedNames = 10 // as the choices in one problem
)

// A key is a place in the file, such as nodes.web-1.port.
type key struct {
	path string
	line int // 0 if unknown
}

// has reports whether the file names a key, with a value or without.
func (d *decoder) has(names ...string) bool { return d.lines[strings.Join(names, ".")] > 0 }

// at returns a key with its line, or with that of the nearest key above it that the file has.
func (d *decoder) at(names ...string) key {
	found := key{path: strings.Join(names, ".")}
	for depth := len(names); depth > 0 && found.line == 0; depth-- {
		found.line = d.lines[strings.Join(names[:depth], ".")]
	}
	return found
}

// fail records a problem, once: many nodes may share one faulty host or identity.
func (d *decoder) fail(at key, format string, args ...any) {
	problem := d.problem(at, format, args...)
	repeated := slices.ContainsFunc(d.problems, func(known error) bool { return known.Error() == problem.Error() })
	if !repeated && len(d.problems) < maxProblems {
		d.problems = append(d.problems, problem)
	}
}

// problem says where a value came from: a flag, or the file's line and key.
func (d *decoder) problem(at key, format string, args ...any) error {
	where := d.fileName
	if at.line > 0 {
		where += ":" + strconv.Itoa(at.line)
	}
	if at.path != "" {
		where += ": " + at.path
	}
	if flag, overridden := d.flags[at.path]; overridden {
		where = flag
	}
	return fmt.Errorf("%s: %w", where, fmt.Errorf(format, args...))
}

// err joins the problems so far, and is nil without any.
func (d *decoder) err() error { return errors.Join(d.problems...) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// listKeys names the choices in a problem.
func listKeys[V any](m map[string]V) string {
	names := sortedKeys(m)
	if len(names) == 0 {
		return "none is defined"
	}
	if len(names) > maxListedNames {
		names = append(names[:maxListedNames], "...")
	}
	return strings.Join(names, ", ")
}
