package keytemplate

import (
	"encoding"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"
)

var errMissing = errors.New("the value is missing or nil")

// format writes one value as text. Numbers, and types that marshal to text, come
// out as they do in JSON, so that a key is the same from Go and from a file.
func format(value any) (string, error) {
	switch v := value.(type) { // the usual types need no reflection
	case string:
		return v, nil
	case int:
		return strconv.Itoa(v), nil
	case int64:
		return strconv.FormatInt(v, 10), nil
	}
	v := indirect(reflect.ValueOf(value))
	if !v.IsValid() {
		return "", errMissing
	}
	formatter := formatterFor(v.Type())
	if formatter == nil {
		return "", notText(v.Type())
	}
	return formatter(v)
}

// formatterFor returns nil if values of t have no single text.
func formatterFor(t reflect.Type) func(reflect.Value) (string, error) {
	methods, zero := reflect.PointerTo(t), reflect.Zero(t)
	switch {
	case t == reflect.TypeFor[time.Time](): // one instant is one key, whatever its zone
		return func(v reflect.Value) (string, error) {
			return v.Interface().(time.Time).UTC().Format(time.RFC3339Nano), nil
		}
	case methods.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return func(v reflect.Value) (string, error) {
			text, err := pointerTo(v).(encoding.TextMarshaler).MarshalText()
			return string(text), err
		}
	case t.Kind() == reflect.String:
		return func(v reflect.Value) (string, error) { return v.String(), nil }
	case t.Kind() == reflect.Bool:
		return func(v reflect.Value) (string, error) { return strconv.FormatBool(v.Bool()), nil }
	case zero.CanInt():
		return func(v reflect.Value) (string, error) { return strconv.FormatInt(v.Int(), 10), nil }
	case zero.CanUint():
		return func(v reflect.Value) (string, error) { return strconv.FormatUint(v.Uint(), 10), nil }
	case zero.CanFloat():
		return func(v reflect.Value) (string, error) {
			return strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits()), nil
		}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return func(v reflect.Value) (string, error) { return string(v.Bytes()), nil }
	case t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8: // a hash or an ID, not a list
		return func(v reflect.Value) (string, error) {
			return hex.EncodeToString(reflect.ValueOf(pointerTo(v)).Elem().Bytes()), nil
		}
	case t.Kind() == reflect.Struct && methods.Implements(reflect.TypeFor[fmt.Stringer]()):
		return func(v reflect.Value) (string, error) { return pointerTo(v).(fmt.Stringer).String(), nil }
	}
	return nil
}

func notText(t reflect.Type) error {
	if isList(t) {
		return errors.New("a list is not one value: pick an item, or use join, flatten or toJSON")
	}
	return fmt.Errorf("a %s is not text or a number: pick one of its fields, or use toJSON", t)
}

func isList(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && formatterFor(t) == nil
}

// indirect follows pointers. It returns the invalid Value for nil.
func indirect(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	return v
}

// pointerTo returns a pointer to a copy of v, which has all of v's methods.
func pointerTo(v reflect.Value) any {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p.Interface()
}
