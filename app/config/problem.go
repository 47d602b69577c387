package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

const maxProblems = 20

// A Position is a line of a file.
type Position struct {
	File string
	Line int
}

// String returns file:line.
func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// A Problem is one mistake in a file.
type Problem struct {
	Position
	Field   string // such as jobs.report.timeout; empty for a mistake in the YAML itself
	Message string // the cause and the remedy
}

func (p *Problem) Error() string {
	if p.Field == "" {
		return fmt.Sprintf("%s: %s", p.Position, p.Message)
	}
	return fmt.Sprintf("%s: %s: %s", p.Position, p.Field, p.Message)
}

type place struct {
	line  int
	field string
}

func (at place) child(name string, line int) place {
	if strings.ContainsFunc(name, unicode.IsControl) {
		name = strconv.Quote(name)
	}
	return place{line, strings.TrimPrefix(at.field+"."+name, ".")}
}

func (p *parser) failAt(at place, format string, args ...any) {
	if !p.full() {
		p.problems = append(p.problems, &Problem{Position{p.name, max(at.line, 1)}, at.field, fmt.Sprintf(format, args...)})
	}
}

func (p *parser) full() bool { return len(p.problems) >= maxProblems }

// fail reports a problem with the decoded value that ptr points to.
func (p *parser) fail(ptr any, format string, args ...any) { p.failAt(p.places[ptr], format, args...) }

// isSet reports whether the file itself gave the value that ptr points to.
func (p *parser) isSet(ptr any) bool {
	_, ok := p.places[ptr]
	return ok
}

func (p *parser) countSet(ptrs ...any) (n int) {
	for _, ptr := range ptrs {
		if p.isSet(ptr) {
			n++
		}
	}
	return n
}

// suggest names the known word that was probably meant, or else lists them.
func suggest(word string, known []string) string {
	const longestWord, longestList = 256, 32
	slices.Sort(known)
	best, least := "", min(3, 1+len(word)/3)+1
	for _, candidate := range known {
		if len(word) > longestWord {
			break
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf(": did you mean %q?", best)
	case len(known) > 0 && len(known) <= longestList:
		return ": choose from " + strings.Join(known, ", ")
	}
	return ""
}
