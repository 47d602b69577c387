package action

import (
	"context"
	"encoding/json"
	"errors"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/lockstep-scheduler/lockstep/app/config"
)

func newRequest(ctx context.Context, spec *config.HTTP, attempt Attempt) (*http.Request, error) {
	address, err := fillURL(spec.URL, attempt.Args)
	if err != nil {
		return nil, &ArgsError{"the URL", err}
	}
	header := http.Header{"Idempotency-Key": {attempt.JobID}, "User-Agent": {"lockstep"}}
	for name, text := range spec.Headers {
		value, err := text.Fill(attempt.Args, escapeHeader)
		if err != nil {
			return nil, &ArgsError{"the header " + name, err}
		}
		header.Set(name, strings.TrimSpace(value))
	}
	body, err := fillBody(spec, header, attempt.Args)
	if err != nil {
		return nil, &ArgsError{"the body", err}
	}
	request, err := http.NewRequestWithContext(ctx, spec.Method, address, strings.NewReader(body))
	if err != nil { // it would quote the URL
		return nil, &ArgsError{"the URL", errors.New("the result is not a valid URL")}
	}
	request.Header, request.Host = header, header.Get("Host")
	return request, nil
}

func fillURL(text config.Text, args json.RawMessage) (string, error) {
	address, err := text.Fill(args, func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") })
	if err != nil {
		return "", err
	}
	// Escaping cannot keep a server from resolving these, to some other resource.
	if oddSegments(address) > oddSegments(specimen(text, args)) {
		return "", errors.New(`a value would make a path segment empty, "." or ".."`)
	}
	return address, nil
}

// specimen returns a text that args are known to fill, with a harmless value in each place.
func specimen(text config.Text, args json.RawMessage) string {
	filled, _ := text.Fill(args, func(string) string { return "1" })
	return filled
}

func oddSegments(address string) (n int) {
	path, _, _ := strings.Cut(address, "?")
	for segment := range strings.SplitSeq(path, "/") {
		if segment == "" || segment == "." || segment == ".." {
			n++
		}
	}
	return n
}

// escapeHeader percent-encodes control characters, which could end the header.
func escapeHeader(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsControl(r) {
			b.WriteString(url.PathEscape(string(r)))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// fillBody escapes values as the Content-Type requires, and sets that if it is missing.
func fillBody(spec *config.HTTP, header http.Header, args json.RawMessage) (string, error) {
	if spec.Body == nil && !slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, spec.Method) {
		return "", nil
	}
	if header.Get("Content-Type") == "" {
		header.Set("Content-Type", contentType(spec.Body))
	}
	if spec.Body == nil {
		return string(args), nil
	}
	switch kind, _, _ := strings.Cut(strings.ToLower(header.Get("Content-Type")), ";"); {
	case strings.Contains(kind, "json"):
		return fillJSON(*spec.Body, args)
	case strings.Contains(kind, "x-www-form-urlencoded"):
		return spec.Body.Fill(args, url.QueryEscape)
	case strings.Contains(kind, "xml"), strings.Contains(kind, "html"):
		return spec.Body.Fill(args, html.EscapeString)
	}
	return spec.Body.Fill(args, nil)
}

func contentType(body *config.Text) string {
	if body == nil || strings.IndexAny(strings.TrimSpace(body.Outline()), "{[") == 0 {
		return "application/json"
	}
	return "text/plain; charset=utf-8"
}

// fillJSON refuses a value that stands outside quotes and would add to the body's structure, or break it.
func fillJSON(text config.Text, args json.RawMessage) (string, error) {
	body, err := text.Fill(args, escapeJSON)
	if err == nil && shapeOf(body) != shapeOf(specimen(text, args)) {
		return "", errors.New("a value outside quotes must be a number, true or false: put quotes around its #{...}")
	}
	return body, err
}

// A shape is how many JSON tokens a text begins with, and whether they are all of it.
type shape struct {
	tokens int
	whole  bool
}

func shapeOf(text string) (s shape) {
	decoder := json.NewDecoder(strings.NewReader(text))
	for decoder.UseNumber(); ; s.tokens++ {
		if _, err := decoder.Token(); err != nil {
			s.whole = errors.Is(err, io.EOF)
			return s
		}
	}
}

func escapeJSON(s string) string {
	quoted, _ := json.Marshal(s) // a string always marshals
	return string(quoted[1 : len(quoted)-1])
}
