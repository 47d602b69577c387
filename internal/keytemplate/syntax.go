package keytemplate

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
)

// A part is one expression and the plain text before it.
type part struct {
	before  string
	source  string
	offset  int // of source in the template, in bytes
	program *vm.Program
}

func split(text string) (parts []part, tail string, err error) {
	done := 0
	for {
		before, rest, found := strings.Cut(text[done:], "#{")
		if !found {
			return parts, before, nil
		}
		offset := len(text) - len(rest)
		end := closingBrace(rest)
		if end < 0 {
			return nil, "", failure(text, offset-2, errors.New("#{ has no closing }"))
		}
		if strings.TrimSpace(rest[:end]) == "" {
			return nil, "", failure(text, offset-2, errors.New("#{} holds no expression"))
		}
		parts = append(parts, part{before: before, source: rest[:end], offset: offset})
		done = offset + end + 1
	}
}

// closingBrace finds the brace that ends an expression, or returns -1.
// Braces that are paired or quoted belong to the expression.
func closingBrace(s string) int {
	var quote byte
	depth := 0
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case quote != 0:
			if c == quote {
				quote = 0
			} else if c == '\\' && quote != '`' {
				i++
			}
		case c == '"' || c == '\'' || c == '`':
			quote = c
		case c == '{':
			depth++
		case c == '}':
			if depth == 0 {
				return i
			}
			depth--
		}
	}
	return -1
}

// pointAt places an error from the expression p within the whole template.
func pointAt(text string, p part, err error) error {
	located, ok := errors.AsType[*file.Error](err)
	if !ok {
		return failure(text, p.offset, err)
	}
	offset := 0
	for n := 0; n < located.From && offset < len(p.source); n++ {
		_, size := utf8.DecodeRuneInString(p.source[offset:])
		offset += size
	}
	if located.Prev != nil { // an error that one of the argument's methods returned
		return failure(text, p.offset+offset, located.Prev)
	}
	return failure(text, p.offset+offset, errors.New(located.Message))
}

// failure follows cause with the template around offset and a caret under it.
func failure(text string, offset int, cause error) error {
	const reach = 60
	left, right := []rune(text[:offset]), []rune(text[offset:])
	left, right = left[max(0, len(left)-reach):], right[:min(len(right), reach)]
	line := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, string(left)+string(right))
	return fmt.Errorf("%w\n\t%s\n\t%s^", cause, line, strings.Repeat(" ", len(left)))
}
