package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// wantProblem expects one problem, on the line that is marked with ←.
func wantProblem(t *testing.T, marked, want string) {
	t.Helper()
	before, after, _ := strings.Cut(marked, "←")
	for _, newline := range []string{"\n", "\r\n"} {
		_, err := Parse("config.yaml", []byte(strings.ReplaceAll(before+after, "\n", newline)))
		place := fmt.Sprintf("config.yaml:%d: ", 1+strings.Count(before, "\n"))
		if _, ok := errors.AsType[*Problem](err); !ok || !strings.HasPrefix(err.Error(), place) ||
			!strings.Contains(err.Error(), want) || strings.Count(err.Error(), "config.yaml:") != 1 {
			t.Errorf("%.300s\n got %v\nwant %s…%s", marked, err, place, want)
			return
		}
	}
}

func TestMistakesInAJobGetLineCauseAndRemedy(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]string{
		"←shedule: '@daily'":                           `jobs.a.shedule: unknown field: did you mean "schedule"?`,
		"←timeout: 30":                                 "30 has no unit: write 30s, 30m or 30h",
		"←timeout: soon":                               "not a duration",
		"←timeout: -1s":                                "negative",
		"←attempts: 0":                                 "above zero",
		"←attempts: 1.5":                               "whole number",
		"attempts: 1\n←attempts: 2":                    "already set on line 4",
		"←overlap: skipp":                              `did you mean "skip"?`,
		"←schedule: */5 * * * *":                       "put the schedule in quotes",
		"←schedule: * * * * *":                         "put the schedule in quotes",
		"←schedule: @daily":                            "put the schedule in quotes",
		"←schedule: 0 0 30 2 *":                        "never fires",
		"schedule: '@daily'\n←timezone: Berlin":        "unknown time zone",
		"command: x\n←timezone: UTC":                   "without a schedule",
		"←command: ./sync #{customer}":                 "put the whole value in quotes",
		"←command: #{customer}\nattempts: 1":           "put the whole value in quotes",
		"←command: [./sync, #{customer}]":              "put the whole value in quotes",
		"command:\n- ./sync\n←- #{customer}":           "put the whole value in quotes",
		"command:\n←- #{program}\n- x":                 "put the whole value in quotes",
		"command: [./sync,\n←  x, #{customer}\n  ]":    "put the whole value in quotes",
		"←lock: {key: customer:#{customer}}":           "put the whole value in quotes",
		"←command: './sync #{customer}'":               "sh would drop",
		"←command: [bash, -ec, 'echo #{x}']":           "shell text",
		"←command: [bash, -Ec, 'echo #{x}']":           "shell text",
		"←command: [sh, -c, --, 'echo #{x}']":          "shell text",
		"←command: [sh, -co, errexit, '#{x}']":         "shell text",
		"←command: [su, app, -c, 'echo #{x}']":         "shell text",
		"←command: []":                                 "write a line for sh",
		"←command: ! grep x y":                         "put the value in quotes",
		"←command: echo a: b":                          "quote values that hold a colon",
		"←command: [x, '${NOT_SET_HERE}']":             "NOT_SET_HERE is not set",
		"←command: [x, ${HOME}]":                       "needs quotes",
		"←command: caf\xe9":                            "save the file as UTF-8",
		"command: x\n←http: {url: 'http://a'}":         "not both",
		"←http: {method: GET}":                         "url is required",
		"←http: {url: shop.example}":                   "must begin with http://",
		"←env: {A: b}":                                 "without a command",
		"←lock: {key: 'k:#{a +}'}":                     "k:#{a +}\n",
		"←lock: {key: '${HOME}'}":                      "filled in only in",
		"←lock: {shared: true}":                        "needs key or keys",
		"←lock: {key: k, shared: true, permits: 2}":    "either shared",
		"←lock: k":                                     `expected "name: value"`,
		"←rate: {limit: 1}":                            "per is required",
		"←unique: {key: k, scope: period}\ncommand: x": "needs for",
		"←backoff: {min: 2s, max: 1s}":                 "less than min",
		"←on_failure: alert":                           `unknown job "alert"`,
		"←on_failure: a":                               "(a -> a)",
		"←schedule: '@daily'\ncommand: [x, '#{id}']":   "under args",
		"schedule: '@daily'\n←args: {zip: 01234}":      "text or a number",
	} {
		wantProblem(t, minimal+"jobs:\n  a:\n    "+strings.ReplaceAll(fields, "\n", "\n    ")+"\n", want)
	}
}

func TestMistakesElsewhereGetLineCauseAndRemedy(t *testing.T) {
	t.Parallel()
	const workflow = minimal + "jobs: {sync: }\nworkflows:\n  w:\n"
	for text, want := range map[string]string{
		"←":                              "no URL",
		"redis:\n←  url: localhost:6379": "redis://",
		"redis:\n←\turl: embedded":       "tabs",
		"redis:\n  url: embedded\n←\tpartitions: 1":                                               "tabs",
		"redis:\n←  url:\u00a0embedded":                                                           "no-break space",
		minimal + "←---\nnode: a":                                                                 "second YAML document",
		minimal + "←namespace: 'a{b}'":                                                            "cannot be a name",
		minimal + "admin:\n←  listen: ':8080'":                                                    "set admin.token",
		minimal + "admin:\n←  listen: 0.0.0.0:80":                                                 "set admin.token",
		minimal + "admin:\n←  listen: 8080":                                                       "host:port",
		minimal + "jobs:\n←  a: {on_failure: b}\n  b: {on_failure: a}":                            "(a -> b -> a)",
		workflow + "    steps:\n←      a: {job: synk}":                                            `did you mean "sync"?`,
		workflow + "    steps:\n←      a: {job: sync, after: [b]}":                                `unknown step "b"`,
		workflow + "    steps:\n←      a: {job: sync, sleep: 1s}":                                 "exactly one",
		workflow + "    timeout: 1h\n←    lock: {key: k, lease: 1m}\n    steps: {a: {job: sync}}": "lock.lease: a run keeps",
		workflow + "←    lock: {key: k}\n    steps: {a: {job: sync}}":                             "needs a timeout",
		workflow + "    steps:\n←      a: {job: sync, after: b}\n      b: {sleep: 1s, after: a}":  "(a -> b -> a)",
	} {
		wantProblem(t, text, want)
	}
}

func TestHugeAndEndlessFilesAreRefused(t *testing.T) {
	t.Parallel()
	bomb := "x-0: &a0 [x, x]\n"
	for i := range 50 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for _, text := range []string{bomb, "jobs: &a {<<: *a}", strings.Repeat("#", maxFileBytes+1)} {
		if _, err := Parse("config.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), "limit of 10 MiB") {
			t.Errorf("%.20s: got %v", text, err)
		}
	}
}

func TestAllProblemsAreListedInOrder(t *testing.T) {
	t.Parallel()
	_, err := Parse("c", []byte(minimal+"jobs:\n  b: {on_failure: x}\n  a: {schedule: x}"))
	if lines := strings.Split(fmt.Sprint(err), "\n"); len(lines) != 2 || !strings.HasPrefix(lines[0], "c:3:") || !strings.HasPrefix(lines[1], "c:4:") {
		t.Errorf("got %v", err)
	}
}
