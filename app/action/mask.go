package action

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/lockstep-scheduler/lockstep/app/config"
)

// shortestSecret keeps values such as 1 or "on" from garbling all output.
const shortestSecret = 4

type secret struct {
	name  string
	value []byte
}

// secrets are ordered longest first, so that one that begins with another is masked whole.
type secrets []secret

func secretsOf(job *config.Job) (all secrets) {
	for name, s := range job.Secrets() {
		if value := strings.TrimSpace(s.Reveal()); len(value) >= shortestSecret {
			all = append(all, secret{name, []byte(value)})
		}
	}
	slices.SortFunc(all, func(a, b secret) int { return cmp.Or(len(b.value)-len(a.value), cmp.Compare(a.name, b.name)) })
	return all
}

// mask replaces the secrets in text. If more text may follow, it returns as rest
// the bytes that could still turn out to begin one.
func (all secrets) mask(text []byte, more bool) (masked, rest []byte) {
	if len(all) == 0 {
		return text, nil
	}
	masked = make([]byte, 0, len(text))
scan:
	for len(text) > 0 {
		for _, s := range all {
			switch {
			case s.value[0] != text[0]:
			case bytes.HasPrefix(text, s.value):
				masked, text = append(masked, "${"+s.name+"}"...), text[len(s.value):]
				continue scan
			case more && bytes.HasPrefix(s.value, text):
				return masked, text
			}
		}
		masked, text = append(masked, text[0]), text[1:]
	}
	return masked, nil
}

func (all secrets) maskError(err error) error {
	if err == nil {
		return nil
	}
	text, _ := all.mask([]byte(err.Error()), false)
	return &reworded{string(text), err}
}

// reworded is an error with a text that is safe to show.
type reworded struct {
	text  string
	cause error
}

func (e *reworded) Error() string { return e.text }
func (e *reworded) Unwrap() error { return e.cause }

// A masker masks a stream, also where a secret is split between writes. It never
// fails, since a job should not end because its output cannot be kept.
type masker struct {
	secrets secrets
	out     io.Writer
	held    []byte
}

func (m *masker) Write(p []byte) (int, error) {
	masked, rest := m.secrets.mask(append(m.held, p...), true)
	_, _ = m.out.Write(masked)
	m.held = rest
	return len(p), nil
}

func (m *masker) flush() {
	if masked, _ := m.secrets.mask(m.held, false); len(masked) > 0 {
		_, _ = m.out.Write(masked)
	}
}
