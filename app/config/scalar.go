package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/lockstep-scheduler/lockstep/internal/keytemplate"
)

// An enum is a string type with a fixed set of values.
type enum interface{ choices() []string }

func (p *parser) decodeScalar(n *yaml.Node, v reflect.Value, at place, tag reflect.StructTag) {
	if n.Kind != yaml.ScalarNode {
		p.failAt(at, "expected a single value: if this is text that holds brackets, braces or a colon, put it in quotes")
		return
	}
	err := p.setScalar(n, v)
	if _, unset := errors.AsType[unsetError](err); unset && p.excused(at) {
		return
	}
	switch {
	case err != nil:
		p.failAt(at, "%v", err)
	case v.CanInt() && v.Int() < 0 && tag.Get("negative") == "":
		p.failAt(at, "must not be negative")
	case v.CanInt() && v.Int() == 0 && tag.Get("zero") == "":
		p.failAt(at, "must be above zero: leave it out for the default")
	case v.Kind() == reflect.String && v.Len() == 0 && tag.Get("zero") == "":
		p.failAt(at, "must not be empty")
	}
}

// excused reports whether the value at a place will go unused, so that its
// variables need not be set.
func (p *parser) excused(at place) bool {
	field := strings.ToLower(at.field)
	return override(field) != "" || p.inspecting && field != "redis.url"
}

func (p *parser) setScalar(n *yaml.Node, v reflect.Value) (err error) {
	s := n.Value
	switch target := v.Addr().Interface().(type) {
	case *Secret:
		*target, err = p.secret(s)
	case *Text:
		*target, err = p.text(s)
	case *time.Duration:
		*target, err = ParseDuration(s)
	case *int:
		if *target, err = strconv.Atoi(strings.TrimSpace(s)); err != nil {
			return fmt.Errorf("%q is not a whole number: write plain digits", s)
		}
	case *bool:
		if n.Decode(target) != nil {
			return fmt.Errorf("%q is neither true nor false: write one of them, without quotes", s)
		}
	case enum:
		choice := strings.ToLower(strings.TrimSpace(s))
		if !slices.Contains(target.choices(), choice) {
			return fmt.Errorf("unknown value %q%s", s, suggest(s, target.choices()))
		}
		v.SetString(choice)
	default:
		v.SetString(strings.ReplaceAll(s, "$${", "${"))
		if err = refuseVariables(s); err == nil && v.Type() == reflect.TypeFor[Key]() {
			_, err = keytemplate.Compile[json.RawMessage](v.String())
		}
	}
	return err
}

// refuseVariables is for values that are stored or shown, and so hold no secrets.
func refuseVariables(s string) error {
	for _, match := range variable.FindAllString(s, -1) {
		if match != "$${" {
			return fmt.Errorf("%s is filled in only in redis.url, admin.token, env, http and command lists: write the value out", match)
		}
	}
	return nil
}

var leadingDays = regexp.MustCompile(`^(\d{1,4})d(\d.*)?$`)

// ParseDuration reads Go's durations, and days of 24 hours before them.
func ParseDuration(written string) (time.Duration, error) {
	s := strings.ToLower(strings.TrimSpace(written))
	if match := leadingDays.FindStringSubmatch(s); match != nil {
		days, _ := strconv.Atoi(match[1])
		s = fmt.Sprintf("%dh%s", 24*days, match[2])
	}
	d, err := time.ParseDuration(s)
	if err == nil {
		return d, nil
	}
	if _, err := time.ParseDuration(s + "s"); err == nil && strings.Trim(s, "0123456789.") == "" {
		return 0, fmt.Errorf("%[1]s has no unit: write %[1]ss, %[1]sm or %[1]sh", s)
	}
	return 0, fmt.Errorf("%q is not a duration: write it like 90s, 1h30m or 7d", written)
}
