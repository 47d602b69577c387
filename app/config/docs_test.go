package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func manual(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestManualsExamplesAreValid(t *testing.T) {
	for _, name := range []string{"PING_TOKEN", "CHAT_TOKEN"} {
		t.Setenv(name, "token")
	}
	t.Setenv("LOCKSTEP_REDIS_URL", Embedded)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual(t), -1)
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	for _, example := range examples {
		mustParse(t, example[1])
	}
}

func TestManualNamesEveryField(t *testing.T) {
	t.Parallel()
	text := manual(t)
	var check func(reflect.Type)
	check = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Map:
			check(typ.Elem())
		case reflect.Struct:
			for name, field := range fieldsOf(typ) {
				if !strings.Contains(text, name+"`") && !strings.Contains(text, "`"+name+".") && !strings.Contains(text, "\n"+name+":") {
					t.Errorf("docs/configuration.md does not mention %s.%s", typ.Name(), name)
				}
				check(field.Type)
			}
		}
	}
	check(reflect.TypeFor[File]())
}
