package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// active reports whether a terminal would act on a character, or reorder the text around it.
func active(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// plain returns text as one line that a terminal only shows: the rest is written as in a Go string.
func plain(text string) string { return escape(text, "", goEscape) }

// plainLines is plain for text that keeps its line breaks and tabs.
func plainLines(text string) string {
	return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t", goEscape)
}

// plainJSON is plain for a line of JSON, whose value stays the same.
func plainJSON(text string) string {
	return escape(text, "\n", func(char string) string { return fmt.Sprintf(`\u%04x`, []rune(char)[0]) })
}

func goEscape(char string) string { return strings.Trim(strconv.QuoteToASCII(char), `"`) }

func escape(text, spared string, spell func(char string) string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if active(r) && !strings.ContainsRune(spared, r) || r == utf8.RuneError && size == 1 {
			b.WriteString(spell(text[:size]))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// brief returns the start of text, for a cell of about so many columns.
func brief(text string, columns int) string {
	text = plain(text)
	for chars, width := uniseg.NewGraphemes(text), 0; chars.Next(); {
		if width += chars.Width(); width > columns {
			end, _ := chars.Positions()
			return text[:end] + "…"
		}
	}
	return text
}

// span returns a duration in its two largest units.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 0:
		return "-" + span(-(d + 1))
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return d.Truncate(100 * time.Millisecond).String()
	case d < time.Hour:
		return fmt.Sprintf("%dm%ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
}

// relative returns "5m0s ago" or "in 5m0s", or nothing for the zero time.
func relative(t time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case time.Until(t) > 0:
		return "in " + span(time.Until(t))
	}
	return span(time.Since(t)) + " ago"
}

func moment(t time.Time) string {
	return when(!t.IsZero(), t.Local().Format(time.RFC3339)+" ("+relative(t)+")")
}

// when returns text if a condition holds, and else nothing.
func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

// count returns a number, or nothing for 0.
func count(n int) string { return when(n != 0, strconv.Itoa(n)) }

// several returns "1 job" or "2 jobs".
func several(n int, noun string) string { return strconv.Itoa(n) + " " + noun + when(n != 1, "s") }

// quoted returns text as one word of a shell's command line.
func quoted(text string) string {
	if plain(text) != text {
		return "$'" + escape(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text), "", goEscape) + "'"
	}
	if strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._:/@-", r)
	}) {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return text
}
