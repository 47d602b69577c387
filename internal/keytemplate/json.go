package keytemplate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// bind returns the scope in which expressions see arg.
func (m *machine[A]) bind(arg A) (env any, err error) {
	m.typed.It = arg
	raw, ok := any(&m.typed.It).(*json.RawMessage)
	if !ok {
		return &m.typed, nil
	}
	m.decoded.It, err = decode(*raw)
	return &m.decoded, err
}

// decode reads no arguments, or null, as an object without fields.
func decode(raw []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("the arguments are not JSON: %w", err)
	}
	if value == nil {
		return map[string]any{}, nil
	}
	return withNumbers(value), nil
}

// withNumbers replaces each json.Number by a number that expressions can compute
// with. An integer too large for an int stays text, which keeps every digit.
func withNumbers(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, item := range v {
			v[name] = withNumbers(item)
		}
	case []any:
		for i, item := range v {
			v[i] = withNumbers(item)
		}
	case json.Number:
		if n, err := strconv.Atoi(v.String()); err == nil {
			return n
		}
		if f, err := v.Float64(); err == nil && strings.ContainsAny(v.String(), ".eE") {
			return f
		}
		return v.String()
	}
	return value
}
