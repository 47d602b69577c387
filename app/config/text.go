package config

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/lockstep-scheduler/lockstep/internal/keytemplate"
)

// A Secret is a value with its ${NAME} parts filled in. Printing, logging or
// marshalling it does not show the value.
type Secret struct {
	reveal func() string // a func, because reflection cannot look into one
}

func newSecret(value string) Secret { return Secret{func() string { return value }} }

// Reveal returns the value.
func (s Secret) Reveal() string {
	if s.reveal == nil {
		return ""
	}
	return s.reveal()
}

// String returns a placeholder.
func (Secret) String() string { return "[hidden]" }

// Text is a string with ${NAME} parts, filled in when the file was read, and
// #{expression} parts, filled in from a job's arguments. Neither kind of value is
// searched for further parts.
type Text struct {
	pieces []piece
}

// A piece is a template and the variable's value that follows it.
type piece struct {
	template *keytemplate.Template[json.RawMessage]
	value    Secret
}

// Fill returns the text for args. What comes from args passes through escape,
// unless that is nil. The result may hold secrets; an error does not.
func (t Text) Fill(args json.RawMessage, escape func(string) string) (string, error) {
	var b strings.Builder
	for _, p := range t.pieces {
		s, err := p.template.Text(args, escape)
		if err != nil {
			return "", err
		}
		b.WriteString(s + p.value.Reveal())
	}
	return b.String(), nil
}

// String returns a placeholder.
func (Text) String() string { return "[hidden]" }

// Outline returns the text with its expressions not yet filled in. It may hold secrets.
func (t Text) Outline() string {
	var b strings.Builder
	for _, p := range t.pieces {
		b.WriteString(p.template.String() + p.value.Reveal())
	}
	return b.String()
}

func (t Text) hasExpression() bool {
	for _, p := range t.pieces {
		if strings.Contains(p.template.String(), "#{") {
			return true
		}
	}
	return false
}

var variable = regexp.MustCompile(`\$\$\{|\$\{[A-Za-z_]\w*\}`)

// expand cuts s at each ${NAME} and calls use with the text before it and its
// value, and lastly with the rest. $${ stands for ${.
func (p *parser) expand(s string, use func(text, value string) error) error {
	text, done := "", 0
	for _, match := range variable.FindAllStringIndex(s, -1) {
		text += s[done:match[0]]
		done = match[1]
		if s[match[0]:done] == "$${" {
			text += "${"
			continue
		}
		name := s[match[0]+2 : done-1]
		value, ok := os.LookupEnv(name)
		if !ok {
			return unsetError(name)
		}
		p.secrets[name] = newSecret(value)
		if err := use(text, value); err != nil {
			return err
		}
		text = ""
	}
	return use(text+s[done:], "")
}

type unsetError string

func (name unsetError) Error() string {
	return fmt.Sprintf("the environment variable %[1]s is not set: set it, or write $${%[1]s} for the text itself", string(name))
}

func (p *parser) secret(s string) (Secret, error) {
	var b strings.Builder
	err := p.expand(s, func(text, value string) error {
		b.WriteString(text + value)
		return nil
	})
	return newSecret(b.String()), err
}

func (p *parser) text(s string) (t Text, err error) {
	err = p.expand(s, func(text, value string) error {
		template, err := keytemplate.Compile[json.RawMessage](text)
		if err == nil {
			t.pieces = append(t.pieces, piece{template, newSecret(value)})
		}
		return err
	})
	return t, err
}
