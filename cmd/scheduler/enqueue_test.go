package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

const greeting = `jobs:
  greet: {command: [echo, "hello, #{name}"], lock: {key: "name:#{name}"}}
  fail: {command: "echo no luck; exit 3"}
`

func TestEnqueueWaitsForTheResult(t *testing.T) {
	onEachEngine(t, greeting, func(t *testing.T, s *site) {
		s.do("enqueue", "greet", `{"name": "Ada"}`, "--wait").want(0, "hello, Ada\n")
		s.do("enqueue", "fail", "--wait").want(exitFailed, "no luck", "exit status 3")
		s.do("enqueue", "fail", "--in", "1d", "--timeout", "50ms").want(exitBusy, "has not ended")
		lines := s.feed(`{"name":"a"}`+"\n"+`{"name":"b"}`, "enqueue", "greet", "-", "--wait", "--json").want(0).stdout
		var outputs []string
		for line := range strings.Lines(lines) {
			var end ending
			testenv.Check(t, json.Unmarshal([]byte(line), &end))
			outputs = append(outputs, string(end.State)+" "+end.Output)
		}
		if !slices.Equal(outputs, []string{"succeeded hello, a\n", "succeeded hello, b\n"}) {
			t.Errorf("the jobs ended as %q", outputs)
		}
	})
}

func TestLinesAsPeopleSaveThemGiveTheSameJobs(t *testing.T) {
	t.Parallel()
	values := []string{`{"name":"库存"}`, `{"name":9007199254740993}`, `{"name":"שלום é"}`}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Join(values, "\r\n"))
	testenv.Check(t, err)
	s := newSite(t, testenv.SharedRedis(t).URL(), greeting)
	_, client := s.connect()
	for name, input := range map[string]string{
		"clean":  strings.Join(values, "\n") + "\n",
		"messy":  "\uFEFF\r\n " + strings.Join(values, "\t\r\n\r\n"),
		"joined": "\uFEFF" + strings.Join(values, "\n\uFEFF"),
		"UTF-16": utf16,
	} {
		got := mapped(strings.Fields(s.feed(input, "enqueue", "greet", "-").want(0).stdout), func(id string) string {
			job, err := client.Job(t.Context(), jobs.ID(id))
			testenv.Check(t, err)
			return string(job.Args)
		})
		if !slices.Equal(got, values) {
			t.Errorf("%s: the jobs have %q", name, got)
		}
	}
}

func TestBadLineIsNamedAndNoJobIsAdded(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), greeting)
	input := strings.Repeat(`{"name":"a"}`+"\n", 5000) + "\n{name: 1}\n{}\n{\"name\":\"caf\xe9\"}\n" + strings.Repeat("1", longestLine)
	s.feed(input, "enqueue", "greet", "-").want(exitMisuse,
		"line 5002: {name: 1} is not", "line 5003: ", "line 5004: this is not UTF-8", "line 5005: the arguments are over", "No job was added")
	s.feed("1\r2\r", "enqueue", "greet", "-").want(exitMisuse, "CR alone")
	s.feed("[\n1\n]", "enqueue", "greet", "-").want(exitMisuse, "jq -c")
	s.feed("{\"name\":1}\n{\"name\":2}", "enqueue", "greet", "-", "--id", "x").want(exitMisuse, "line 2: only one job")
	s.feed("{\"name\":1}\n{\"name\":2}", "enqueue", "greet", "-", "--dry-run").want(0, "Would add 2 jobs")
	if left := ask[[]jobs.Summary](s, "jobs", "list"); len(left) > 0 {
		t.Errorf("%d jobs were added", len(left))
	}
}

func TestEnqueueThatFailsMidwaySaysWhichLinesAreIn(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.NewRedis(t, "--maxmemory", "6mb").URL(), "jobs: {a: {command: x}}")
	line := `"` + strings.Repeat("x", 1000) + "\"\n"
	a := s.feed(strings.Repeat(line, 10_000), "enqueue", "a", "-")
	ids := mapped(strings.Fields(a.stdout), func(id string) jobs.ID { return jobs.ID(id) })
	a.want(exitFailed, "out of memory", fmt.Sprintf("before line %d were added", len(ids)+1))
	_, client := s.connect()
	page, err := client.List(t.Context(), jobs.Filter{}, "", 1)
	if testenv.Check(t, err); len(ids) == 0 || page.Total < len(ids) || page.Total > len(ids)+400 {
		t.Errorf("%d IDs were printed, and Redis has %d jobs", len(ids), page.Total)
	}
}

func TestJobDeclaredInGoIsFoundAndAMisspeltOneRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), "")
	s.do("enqueue", "early").want(0, "Warning")
	_, client := s.connect()
	startDoubler(t, client)
	s.do("enqueue", "double", "21", "--wait").want(0, "\n42\n")
	s.do("enqueue", "duoble", "21").want(exitNotFound, `did you mean "double"?`)
	s.do("enqueue", "duoble", "21", "--force").want(0)
	s.do("__complete", "enqueue", "do").want(0, "double\n")
	s.do("doctor").want(exitFailed, `Queue "default" has no worker. Waiting jobs: 2.`)
}

// startDoubler runs a worker that no file describes, on a queue of its own.
func startDoubler(t *testing.T, client *jobs.Client) {
	worker := jobs.NewWorker(client, jobs.WorkerConfig{Queues: map[string]int{"math": 1}})
	testenv.Check(t, jobs.Handle(worker, jobs.Definition[int, int]{Name: "double", Queue: "math"},
		func(_ context.Context, job *jobs.Job[int]) (int, error) { return 2 * job.Args, nil }))
	done := make(chan error)
	go func() { done <- worker.Run(t.Context()) }()
	t.Cleanup(func() { <-done })
	testenv.Eventually(t, "the worker to be listed", func() bool {
		nodes, _ := client.Nodes(t.Context())
		return len(nodes) > 0
	})
}
