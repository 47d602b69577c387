// Package keytemplate fills in text with #{expression} parts, such as
// "sku:#{map(Lines, .SKU)}". The expressions are expr-lang's. They see the
// argument's fields, methods or map entries by name, and the whole of it as "it".
package keytemplate

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/expr-lang/expr/vm"
)

const (
	maxKeys     = 1000
	maxKeyBytes = 1024
)

var (
	errTooManyKeys = errors.New("more than the limit of 1,000 keys")
	errKeyTooLong  = errors.New("a key is longer than the limit of 1 KiB")
	errEmpty       = errors.New("the value is empty")
	errEmptyList   = errors.New("the list is empty")
)

// A Template makes keys or text from an A. It is safe for concurrent use.
type Template[A any] struct {
	text     string
	parts    []part
	tail     string // the text after the last expression
	machines sync.Pool
}

// Compile parses text and checks it against A, as far as A's type tells what it
// holds. A json.RawMessage is decoded before use. Errors point into text.
func Compile[A any](text string) (*Template[A], error) {
	parts, tail, err := split(text)
	if err != nil {
		return nil, err
	}
	for i := range parts {
		if err := compile[A](&parts[i]); err != nil {
			return nil, pointAt(text, parts[i], err)
		}
	}
	t := &Template[A]{text: text, parts: parts, tail: tail}
	t.machines.New = func() any { return new(machine[A]) }
	return t, nil
}

// String returns the text that t was compiled from.
func (t *Template[A]) String() string { return t.text }

// Keys returns one key, or one for each item where an expression gives a list,
// or one for each combination where several do. Repeated items are kept.
// A missing, nil or empty value is an error, as are more than 1,000 keys and a
// key over 1 KiB.
func (t *Template[A]) Keys(arg A) ([]string, error) {
	if t.text == "" {
		return nil, errors.New("the template is empty")
	}
	keys := []string{""}
	err := t.evaluate(arg, func(before string, value any) (err error) {
		keys, err = extend(keys, before, value)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range keys {
		if keys[i] += t.tail; len(keys[i]) > maxKeyBytes {
			return nil, failure(t.text, len(t.text)-len(t.tail), errKeyTooLong)
		}
	}
	return keys, nil
}

// Text returns the template as one string. Each value passes through escape,
// unless that is nil. A value may be empty, but not missing, nil or a list.
func (t *Template[A]) Text(arg A, escape func(string) string) (string, error) {
	var text string
	err := t.evaluate(arg, func(before string, value any) error {
		s, err := format(value)
		if err != nil {
			return err
		}
		if escape != nil {
			s = escape(s)
		}
		text += before + s
		return nil
	})
	if err != nil {
		return "", err
	}
	return text + t.tail, nil
}

// A machine is what one evaluation needs, pooled to spare its allocations.
type machine[A any] struct {
	vm      vm.VM
	typed   scope[A]
	decoded scope[any]
}

// evaluate calls use with each expression's value and the text before it.
func (t *Template[A]) evaluate(arg A, use func(before string, value any) error) (err error) {
	if len(t.parts) == 0 {
		return nil
	}
	m := t.machines.Get().(*machine[A])
	current := t.parts[0]
	defer func() {
		if r := recover(); r != nil { // from the value's own String or MarshalText
			err = pointAt(t.text, current, fmt.Errorf("panic: %v", r))
		}
		m.typed, m.decoded = scope[A]{}, scope[any]{}
		t.machines.Put(m)
	}()
	env, err := m.bind(arg)
	if err != nil {
		return err
	}
	for _, current = range t.parts {
		value, err := m.vm.Run(current.program, env)
		if err == nil {
			err = use(current.before, value)
		}
		if err != nil {
			return pointAt(t.text, current, err)
		}
	}
	return nil
}

// extend appends before and value to each key; a list multiplies the keys.
func extend(keys []string, before string, value any) ([]string, error) {
	list := indirect(reflect.ValueOf(value))
	if !list.IsValid() || !isList(list.Type()) {
		s, err := formatKeyPart(value)
		if err != nil {
			return nil, err
		}
		for i, key := range keys {
			if len(key)+len(before)+len(s) > maxKeyBytes {
				return nil, errKeyTooLong
			}
			keys[i] = key + before + s
		}
		return keys, nil
	}
	n := list.Len()
	if n == 0 {
		return nil, errEmptyList
	}
	if n > maxKeys/len(keys) {
		return nil, errTooManyKeys
	}
	product := make([]string, len(keys)*n)
	for item := range n {
		s, err := formatKeyPart(list.Index(item).Interface())
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", item, err)
		}
		for i, key := range keys {
			if len(key)+len(before)+len(s) > maxKeyBytes {
				return nil, errKeyTooLong
			}
			product[i*n+item] = key + before + s
		}
	}
	return product, nil
}

func formatKeyPart(value any) (string, error) {
	s, err := format(value)
	if err == nil && s == "" {
		return "", errEmpty
	}
	return s, err
}
