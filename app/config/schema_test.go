package config

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"
)

const schemaPath = "../../config.schema.json"

var update = flag.Bool("update", false, "rewrite config.schema.json")

// makeSchema describes File. It lives in a test so that no program links the generator.
func makeSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	scalar := &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
	listOrOne := func(item *jsonschema.Schema) *jsonschema.Schema {
		return &jsonschema.Schema{Types: []string{"string", "array"}, Items: item}
	}
	types := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[time.Duration]():   {Type: "string", Pattern: `^([0-9.]+(ns|us|µs|ms|s|m|h|d))+$`},
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[Secret]():          scalar,
		reflect.TypeFor[Text]():            scalar,
		reflect.TypeFor[Command]():         listOrOne(scalar),
		reflect.TypeFor[[]string]():        listOrOne(&jsonschema.Schema{Type: "string"}),
		reflect.TypeFor[[]Key]():           listOrOne(&jsonschema.Schema{Type: "string"}),
	}
	for _, e := range []enum{LogLevel(""), LogFormat(""), Overlap(""), Missed(""), Busy(""), Scope("")} {
		s := &jsonschema.Schema{Type: "string"}
		for _, choice := range e.choices() {
			s.Enum = append(s.Enum, choice)
		}
		types[reflect.TypeOf(e)] = s
	}
	schema, err := jsonschema.For[File](&jsonschema.ForOptions{TypeSchemas: types})
	if err != nil {
		t.Fatal(err)
	}
	schema.Schema, schema.Title = "http://json-schema.org/draft-07/schema#", "Lockstep config.yaml"
	schema.PatternProperties = map[string]*jsonschema.Schema{"^x-": {}}
	addRules(t, schema, reflect.TypeFor[File]())
	return schema
}

// addRules adds what the generator cannot see: the bounds that the parser applies.
func addRules(t *testing.T, s *jsonschema.Schema, typ reflect.Type) {
	switch typ.Kind() {
	case reflect.Pointer:
		addRules(t, s, typ.Elem())
	case reflect.Map:
		addRules(t, s.AdditionalProperties, typ.Elem())
	case reflect.Struct:
		for name, field := range fieldsOf(typ) {
			property := s.Properties[name]
			addRules(t, property, field.Type)
			switch {
			case field.Type == reflect.TypeFor[json.RawMessage]():
				property.Types = nil
			case field.Type.Kind() == reflect.String && field.Type.Implements(reflect.TypeFor[enum]()) && property.Enum == nil:
				t.Errorf("makeSchema does not list %s", field.Type)
			case field.Type.Kind() == reflect.Int && field.Tag.Get("zero") == "":
				property.Minimum = new(1.0)
			case field.Type.Kind() == reflect.Int && field.Tag.Get("negative") == "":
				property.Minimum = new(0.0)
			}
		}
	}
}

func TestShippedSchemaIsCurrent(t *testing.T) {
	t.Parallel()
	want, err := json.MarshalIndent(makeSchema(t), "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	if want = append(want, '\n'); *update {
		if err := os.WriteFile(schemaPath, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(schemaPath); err != nil || !bytes.Equal(got, want) {
		t.Errorf("config.schema.json is out of date (%v): run go test ./app/config -update", err)
	}
}

func TestSchemaAgreesWithTheParser(t *testing.T) {
	t.Parallel()
	schema, err := makeSchema(t).Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, change := range [][2]string{
		{"", ""}, {"attempts", "atempts"}, {"attempts: 5", "attempts: 0"}, {"10m", "10"}, {"busy: skip", "busy: no"}, {"limit: 10, ", ""},
	} {
		text := strings.NewReplacer("2027-01-01", "today").Replace(strings.Replace(fullText(t), change[0], change[1], 1))
		var document any
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		_, parsed := Parse("config.yaml", []byte(text))
		if validated := schema.Validate(document); (validated == nil) != (parsed == nil) {
			t.Errorf("%q: the schema says %v, the parser %v", change, validated, parsed)
		}
	}
}
