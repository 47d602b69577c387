package store

import (
	"net/url"
	"strconv"
	"strings"
	"time"
)

// None stands for an empty field of a record.
const None = "-"

// Escape makes any text one field of a record.
func Escape(text string) string {
	switch text {
	case "":
		return None
	case None:
		return "%2D"
	}
	special := func(b byte) bool { return b <= ' ' || b == '%' }
	i := 0
	for i < len(text) && !special(text[i]) {
		i++
	}
	if i == len(text) {
		return text
	}
	const hex = "0123456789ABCDEF"
	escaped := []byte(text[:i])
	for _, b := range []byte(text[i:]) {
		if special(b) {
			escaped = append(escaped, '%', hex[b>>4], hex[b&15])
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}

// Unescape undoes [Escape].
func Unescape(field string) string {
	if field == None {
		return ""
	}
	if text, err := url.PathUnescape(field); err == nil {
		return text
	}
	return field
}

// Millis writes a duration for Lua, rounded up and never negative.
func Millis(d time.Duration) string {
	const century = 100 * 365 * 24 * time.Hour
	return strconv.FormatInt(int64((min(max(d, 0), century)+time.Millisecond-1)/time.Millisecond), 10)
}

// Fields reads a record from left to right. A missing field reads as zero.
type Fields struct{ Rest string }

// Until returns the text up to the next separator.
func (f *Fields) Until(separator byte) (field string) {
	i := strings.IndexByte(f.Rest, separator)
	if i < 0 {
		field, f.Rest = f.Rest, ""
	} else {
		field, f.Rest = f.Rest[:i], f.Rest[i+1:]
	}
	return field
}

// Next returns the next field as it is stored.
func (f *Fields) Next() string { return f.Until(' ') }

// Text returns the next field, unescaped.
func (f *Fields) Text() string { return Unescape(f.Next()) }

// Int returns the next field as a number.
func (f *Fields) Int() int64 {
	field := f.Next()
	if field == None || field == "" {
		return 0
	}
	n, _ := strconv.ParseInt(field, 10, 64)
	return n
}

// Duration returns the next field, which is in milliseconds.
func (f *Fields) Duration() time.Duration { return time.Duration(f.Int()) * time.Millisecond }

// Time returns the next field as a time by Redis's clock.
func (f *Fields) Time() time.Time {
	if ms := f.Int(); ms != 0 {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}

// TicketTime returns about when a ticket or token was given out.
func TicketTime(ticket string) time.Time {
	const digits = 16
	if len(ticket) < digits {
		return time.Time{}
	}
	micros, _ := strconv.ParseInt(ticket[:digits], 10, 64)
	return time.UnixMicro(micros)
}
