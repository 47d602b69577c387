package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rivo/uniseg"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// widestColumn keeps one long key from pushing every row off the screen.
const widestColumn = 64

// A printer writes a command's answer to standard output, and what is only for
// people to standard error. All text passes through [plain] or its kin.
type printer struct {
	out  *bufio.Writer
	side io.Writer
	json bool
	err  error

	terminal     bool      // side is one
	nextProgress time.Time // none is shown before
	inProgress   bool      // the terminal's last line is to be erased
}

func newPrinter(cmd *cobra.Command, json bool) *printer {
	p := &printer{out: bufio.NewWriter(cmd.OutOrStdout()), side: cmd.ErrOrStderr(), json: json}
	p.terminal = isTerminal(p.side)
	p.delayProgress()
	return p
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// finish returns a command's error, or else that of its output.
func (p *printer) finish(err error) error {
	if p.flush(); p.err != nil {
		return errors.Join(err, fmt.Errorf("print the answer: %w", p.err))
	}
	return err
}

func (p *printer) flush() {
	p.endProgress()
	if err := p.out.Flush(); err != nil {
		p.err = err
	}
}

// report prints a value as one line of JSON, or else calls describe.
func (p *printer) report(value any, describe func()) {
	if p.endProgress(); !p.json {
		describe()
		return
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		p.err = err
	}
	p.out.WriteString(plainJSON(text.String()))
}

func (p *printer) line(format string, args ...any) {
	p.out.WriteString(plain(fmt.Sprintf(format, args...)) + "\n")
}

// block prints text of any number of lines.
func (p *printer) block(indent, text string) {
	for line := range strings.Lines(plainLines(text)) {
		p.out.WriteString(indent + strings.TrimSuffix(line, "\n") + "\n")
	}
}

// note tells a person something, whatever becomes of standard output.
func (p *printer) note(format string, args ...any) {
	p.flush()
	_, _ = io.WriteString(p.side, plain(fmt.Sprintf(format, args...))+"\n")
}

// progress shows how far slow work has come: in place on a terminal, and now and then in a log.
func (p *printer) progress(format string, args ...any) {
	if time.Now().Before(p.nextProgress) {
		return
	}
	if p.delayProgress(); !p.terminal {
		p.note(format, args...)
		return
	}
	p.flush()
	_, _ = io.WriteString(p.side, plain(fmt.Sprintf(format, args...)))
	p.inProgress = true
}

func (p *printer) delayProgress() {
	if p.nextProgress = time.Now().Add(5 * time.Second); p.terminal {
		p.nextProgress = time.Now().Add(300 * time.Millisecond)
	}
}

func (p *printer) endProgress() {
	if p.inProgress {
		_, _ = io.WriteString(p.side, "\r\x1b[K")
		p.inProgress = false
	}
}

// align prints rows in columns, by the width that each cell has on a terminal.
func (p *printer) align(rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i := range row {
			if row[i] = plain(row[i]); i == len(widths) {
				widths = append(widths, 0)
			}
			if width := uniseg.StringWidth(row[i]); width <= widestColumn {
				widths[i] = max(widths[i], width)
			}
		}
	}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			p.out.WriteString(cell + strings.Repeat(" ", max(widths[i]-uniseg.StringWidth(cell), 0)+2))
		}
		p.out.WriteString(row[len(row)-1] + "\n")
	}
}

// fields prints names and values, given in turn, less those with no value.
func (p *printer) fields(pairs ...string) {
	p.align(slices.DeleteFunc(slices.Collect(slices.Chunk(pairs, 2)), func(pair []string) bool { return pair[1] == "" }))
}

// table prints a row for each item under some headings, which are apart by spaces.
// An empty cell is a dash.
func table[T any](p *printer, items []T, headings string, row func(T) []string) {
	rows := append([][]string{strings.Fields(headings)}, mapped(items, row)...)
	for _, cells := range rows {
		for i, cell := range cells {
			if cell == "" {
				cells[i] = "-"
			}
		}
	}
	p.align(rows)
}

// list reports items as an array or a table. What names them, for when there are none or more.
func list[T any](p *printer, what string, items []T, more bool, headings string, row func(T) []string) {
	p.report(append([]T{}, items...), func() {
		if len(items) == 0 {
			p.note("No %s.", what)
		} else {
			table(p, items, headings, row)
		}
	})
	if more {
		p.note("There may be more %s: filter them, or raise --limit.", what)
	}
}
