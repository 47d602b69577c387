package config

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

const maxArgsBytes = 1 << 20

// decode fills v from n and remembers where each value stood. The YAML library's
// own decoding keeps no lines, and quotes values, which may be secret, in its errors.
func (p *parser) decode(n *yaml.Node, v reflect.Value, at place, tag reflect.StructTag) {
	n = resolve(n)
	ptr := v.Addr().Interface()
	p.places[ptr] = at
	switch target := ptr.(type) {
	case *json.RawMessage:
		*target, _ = json.Marshal(p.jsonValue(n, at)) // jsonValue returns only what marshals
		if len(*target) > maxArgsBytes {
			p.failAt(at, "larger than the limit of 1 MiB")
		}
		return
	case *Command:
		p.decodeCommand(n, target, at)
		return
	case *Secret, *Text:
		p.decodeScalar(n, v, at, tag)
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		p.decode(n, v.Elem(), at, tag)
	case reflect.Struct:
		p.decodeStruct(n, v, at)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, e := range p.entries(n, at, asWritten) {
			item := reflect.New(v.Type().Elem()).Elem()
			p.decode(e.value, item, e.at, "")
			v.SetMapIndex(reflect.ValueOf(e.name), item)
		}
	case reflect.Slice:
		items := n.Content
		if n.Kind != yaml.SequenceNode { // one item needs no brackets
			items = []*yaml.Node{n}
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			p.decode(item, v.Index(i), place{item.Line, at.field}, "")
		}
	default:
		p.decodeScalar(n, v, at, tag)
	}
}

func (p *parser) decodeStruct(n *yaml.Node, v reflect.Value, at place) {
	fields, before := fieldsOf(v.Type()), len(p.problems)
	for _, e := range p.entries(n, at, strings.ToLower) {
		field, known := fields[e.name]
		switch {
		case known && isNull(e.value): // as if left out
		case known:
			p.decode(e.value, v.FieldByIndex(field.Index), e.at, field.Tag)
		case at.field == "" && strings.HasPrefix(e.name, "x-"): // a home for anchors
		case strings.Contains(e.name, ":"): // what follows the colon may be secret
			name, _, _ := strings.Cut(e.name, ":")
			p.failAt(at.child(name, e.at.line), "put a space after the colon")
		default:
			p.failAt(e.at, "unknown field%s", suggest(e.name, slices.Collect(maps.Keys(fields))))
		}
	}
	if len(p.problems) > before {
		return
	}
	for name, field := range sorted(fields) {
		if field.Tag.Get("json") == name && !p.isSet(v.FieldByIndex(field.Index).Addr().Interface()) {
			p.failAt(at, "%s is required", name)
		}
	}
}

var fieldCache sync.Map // reflect.Type to the result of fieldsOf

// fieldsOf returns a struct's fields by their names in the file. Those without
// omitempty are required.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(map[string]reflect.StructField)
	}
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = field
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func (p *parser) decodeCommand(n *yaml.Node, c *Command, at place) {
	switch {
	case n.Kind == yaml.SequenceNode && len(n.Content) > 0:
		p.decode(n, reflect.ValueOf(&c.Argv).Elem(), at, "")
	case n.Kind == yaml.ScalarNode && strings.TrimSpace(n.Value) != "":
		c.Script = n.Value
	default:
		p.failAt(at, "write a line for sh, or a list of a program and its arguments")
	}
}

// jsonValue converts n so that numbers keep every digit and dates stay as written.
func (p *parser) jsonValue(n *yaml.Node, at place) any {
	switch n = resolve(n); n.ShortTag() {
	case "!!map":
		object := map[string]any{}
		for _, e := range p.entries(n, at, asWritten) {
			object[e.name] = p.jsonValue(e.value, e.at)
		}
		return object
	case "!!seq":
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = p.jsonValue(item, place{item.Line, at.field})
		}
		return list
	case "!!null":
		return nil
	case "!!bool":
		return strings.EqualFold(n.Value, "true")
	case "!!int", "!!float":
		if json.Valid([]byte(n.Value)) {
			return json.RawMessage(n.Value)
		}
		p.failAt(at, "%q could be text or a number: put it in quotes, or write it in plain digits", n.Value)
		return nil
	}
	if err := refuseVariables(n.Value); err != nil {
		p.failAt(at, "%v", err)
	}
	return strings.ReplaceAll(n.Value, "$${", "${")
}
