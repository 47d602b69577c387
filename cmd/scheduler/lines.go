package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The input is checked whole before any of it is used, so it has to fit in memory.
const (
	mostLines    = 2_000_000
	mostBytes    = 512 << 20
	longestLine  = 4 << 20 // room for 1 MiB of arguments, however they are spaced
	mostProblems = 10
)

// readLines gives each JSON value of some JSON lines to take, with the number of
// its line. Its error names the first lines that are bad, or that take refuses.
func readLines(input io.Reader, take func(number int, value json.RawMessage) error) error {
	lines := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), longestLine)
	var problems []error
	number, size := 0, 0
	for len(problems) < mostProblems && lines.Scan() {
		if number, size = number+1, size+len(lines.Bytes()); number > mostLines || size > mostBytes {
			return errors.New("the input is over the limit of 2,000,000 lines or 512 MiB: send it in parts")
		}
		// Files that were joined have a byte order mark at each seam.
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if len(text) == 0 {
			continue
		}
		err := checkJSON(text)
		switch {
		case err == nil:
			err = take(number, text)
		case bytes.ContainsRune(text, '\r') && utf8.Valid(text):
			err = errors.New("the lines end in CR alone: save them with LF or CRLF")
		case string(text) == "[" || string(text) == "{":
			return fmt.Errorf("line %d: a value must be on one line: pipe the input through jq -c . or, for an array, jq -c '.[]'", number)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("line %d: %w", number, err))
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		problems = append(problems, fmt.Errorf("line %d: the arguments are over the limit of 1 MiB", number+1))
	} else if err != nil {
		problems = append(problems, fmt.Errorf("read standard input: %w", err))
	}
	return errors.Join(problems...)
}

func checkJSON(text []byte) error {
	switch {
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return errors.New("this is not UTF-8 text: save it as UTF-8")
	case json.Valid(text):
		return nil
	}
	return fmt.Errorf("%s is not one JSON value: %w", brief(string(text), 40), json.Unmarshal(text, new(json.RawMessage)))
}

// jsonArgument returns the JSON at a place among a command's arguments, or nil if they end before it.
func jsonArgument(args []string, i int) (json.RawMessage, error) {
	if i >= len(args) {
		return nil, nil
	}
	if err := checkJSON([]byte(args[i])); err != nil {
		return nil, misuse("%w\nIn a shell, put JSON in single quotes: '{\"name\": \"Ada\"}'", err)
	}
	return json.RawMessage(args[i]), nil
}
