package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

func TestRunServesMetrics(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), "")
	s.header = strings.Replace(s.header, "listen: off", `listen: "127.0.0.1:0"`, 1)
	s.write(`jobs: {greet: {command: "true"}}`)
	url := regexp.MustCompile(`http://127[^"]+`).FindString(s.run("a").Output())
	testenv.Check(t, s.add("greet", "null")())

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"metrics", nil)
	testenv.Check(t, err)
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	testenv.Check(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	testenv.Check(t, err)
	for _, line := range []string{`lockstep_attempts_total{kind="greet",outcome="succeeded"} 1`, "lockstep_redis_up 1", "go_goroutines "} {
		if !strings.Contains(string(text), "\n"+line) {
			t.Errorf("no %s in:\n%s", line, text)
		}
	}
}

// manualsRule returns the words that follow some text in the manual.
func manualsRule(t *testing.T, after string) []string {
	manual, err := os.ReadFile("../../docs/operations.md")
	testenv.Check(t, err)
	_, rest, _ := strings.Cut(string(manual), after)
	return strings.Fields(strings.ReplaceAll(rest[:strings.IndexAny(rest, "`\n")], `\|`, "|"))
}

func TestTheManualsACLRuleIsEnough(t *testing.T) {
	t.Parallel()
	rule := manualsRule(t, "on >PASSWORD")
	t.Run("TLS, a replica and no functions", func(t *testing.T) {
		t.Parallel()
		server := testenv.NewSecureRedis(t, rule...)
		testenv.NewReplica(t, server.Admin)
		exercise(t, server.URL())
		checkRefusals(t, server.Admin.Client(t), "fcall")
	})
	t.Run("Cluster and functions", func(t *testing.T) {
		t.Parallel()
		if testenv.SharedRedis(t).Do("function", "list").Err() != nil {
			t.Skip("this server has no functions")
		}
		cluster := testenv.NewCluster(t, 0, slices.Concat([]string{"--user", "lockstep", "on", ">secret"},
			rule, manualsRule(t, "(#functions) | `"), manualsRule(t, "on every server | `"))...)
		exercise(t, strings.Replace(cluster.URL(), "://", "://lockstep:secret@", 1))
		for _, addr := range cluster.Addrs() {
			checkRefusals(t, testenv.Client(t, addr))
		}
	})
}

// exercise runs a node and the commands in the default namespace.
func exercise(t *testing.T, url string) {
	s := newSite(t, url, "")
	s.header = fmt.Sprintf("redis: {url: %q}\nadmin: {listen: off}\n", url)
	s.write(`
jobs:
  beat: {schedule: "@every 1s", command: echo >> beats, lock: {key: beat}, rate: {limit: 5, per: 1s}}
  broken: {command: "false", unique: {key: one}}
workflows:
  both: {steps: {first: {job: beat}, second: {job: beat, after: [first]}}}
`)
	s.run("a")
	s.awaitLines("beats", 1)
	if err := s.add("broken", "null")(); !errors.Is(err, jobs.ErrDead) {
		t.Fatalf("a broken job gave %v", err)
	}
	for _, command := range []string{
		"workflows start both --wait", "workflows list", "jobs list", "jobs dead", "jobs delete --kind broken", "queues list",
		"cron list", "cron history beat", "lock a -- true", "locks list", "locks show a", "doctor",
	} {
		if output, err := s.command(strings.Fields(command)...).CombinedOutput(); err != nil {
			t.Errorf("%s: %v: %s", command, err, output)
		}
	}
}

func checkRefusals(t *testing.T, server *redis.Client, expected ...string) {
	refusals, err := server.ACLLog(t.Context(), 100).Result()
	testenv.Check(t, err)
	expected = append(expected, "client", "client|setinfo") // as the manual says
	for _, refusal := range refusals {
		if !slices.Contains(expected, refusal.Object) {
			t.Errorf("refused: %s %s", refusal.Reason, refusal.Object)
		}
	}
}
