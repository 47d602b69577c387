package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// add enqueues a job of the file, and returns the function that awaits it.
func (s *site) add(name, args string) (await func() error) {
	s.t.Helper()
	file, client := s.connect()
	d, _ := app.Definition(file, name)
	id, err := d.Enqueue(s.t.Context(), client, json.RawMessage(args))
	testenv.Check(s.t, err)
	return func() error {
		ctx, cancel := context.WithTimeout(s.t.Context(), testenv.Patience)
		defer cancel()
		_, err := d.Await(ctx, client, id)
		return err
	}
}

func TestThreeNodesRunEachTickOnceAndOutliveOneKilled(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), `
locks: {watchdog: 3s}
jobs:
  beat:
    schedule: "* * * * * *"
    overlap: allow
    missed: all
    command: echo $LOCKSTEP_TICK >> ticks
  long:
    attempts: 2
    lock: {key: long}
    command: echo $LOCKSTEP_NODE $LOCKSTEP_ATTEMPT $LOCKSTEP_TOKEN >> attempts; [ $LOCKSTEP_ATTEMPT = 2 ] || sleep 600
`)
	nodes := map[string]*testenv.Process{"a": s.run("a"), "b": s.run("b"), "c": s.run("c")}
	ticks := s.awaitLines("ticks", len(s.lines("ticks"))+4)
	slices.Sort(ticks)
	var previous time.Time
	for i, line := range ticks[:len(ticks)-1] { // the last may have overtaken one
		tick, err := time.Parse(time.RFC3339, line)
		if testenv.Check(t, err); i > 0 && tick.Sub(previous) != time.Second {
			t.Fatalf("the ticks are not one a second: %q", ticks)
		}
		previous = tick
	}

	await := s.add("long", "{}")
	first := strings.Fields(s.awaitLines("attempts", 1)[0])
	nodes[first[0]].Kill()
	killed := time.Now()
	second := strings.Fields(s.awaitLines("attempts", 2)[1])
	t.Logf("with a lease of 3s it ran again after %v", time.Since(killed))
	if testenv.Check(t, await()); second[0] == first[0] || second[1] != "2" || second[2] <= first[2] {
		t.Errorf("the node, attempt and token were %q and then %q", first, second)
	}

	ticks = s.awaitLines("ticks", len(s.lines("ticks"))+2)
	if slices.Sort(ticks); len(slices.Compact(slices.Clone(ticks))) != len(ticks) {
		t.Errorf("a tick ran twice: %q", ticks)
	}
}

func TestKilledEmbeddedEngineLosesNoAcknowledgedJob(t *testing.T) {
	t.Parallel()
	// Only the second node runs the jobs, so that none is interrupted.
	s := newSite(t, "embedded", "jobs: {note: {nodes: second, command: cat >> notes}}")
	node := s.run("first")
	file, client := s.connect()
	note, _ := app.Definition(file, "note")
	var acknowledged []string
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for n := 0; ; n++ {
		if n == 30 {
			go func() {
				node.Kill()
				stop()
			}()
		}
		if _, err := note.Enqueue(ctx, client, json.RawMessage(fmt.Sprint(n))); err != nil && n >= 30 {
			break
		} else {
			testenv.Check(t, err)
		}
		acknowledged = append(acknowledged, fmt.Sprint(n))
	}
	<-ctx.Done()
	s.run("second")
	testenv.Eventually(t, "every acknowledged job", func() bool {
		ran := s.lines("notes")
		return !slices.ContainsFunc(acknowledged, func(n string) bool { return !slices.Contains(ran, n) })
	})
}

func TestShippedFileShowsAJobRunning(t *testing.T) {
	t.Parallel()
	shipped, err := os.ReadFile("../../config.yaml")
	testenv.Check(t, err)
	s := &site{t: t, dir: t.TempDir()}
	s.write(string(shipped) + "admin: {listen: off}\n")
	node := s.run("a")
	node.AwaitOutput(t, "hello from the tick at 2")
	testenv.Check(t, s.add("greet", `{"name": "Ada"}`)())
	node.AwaitOutput(t, "hello, Ada")

	if output, err := s.command("run").CombinedOutput(); err == nil || !strings.Contains(string(output), "another embedded engine is running") {
		t.Errorf("a second node on the folder: %v: %s", err, output)
	}
	node.Signal(syscall.SIGTERM)
	testenv.Check(t, node.Wait())
}

func TestStopLetsCommandsFinishAndEndsThoseThatOutlastTheDrain(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), `
drain: 3s
jobs:
  brief: {command: "echo >> began; until [ -e go ]; do sleep 0.05; done"}
  stubborn: {command: "trap '' TERM; echo >> began; sleep 600"}
`)
	node := s.run("a")
	brief, stubborn := s.add("brief", "{}"), s.add("stubborn", "{}")
	s.awaitLines("began", 2)
	node.Signal(syscall.SIGTERM)
	node.AwaitOutput(t, "stopping")
	testenv.Check(t, os.WriteFile(s.dir+"/go", nil, 0o600))
	testenv.Check(t, node.Wait())
	testenv.Check(t, brief())
	if err := stubborn(); !errors.Is(err, jobs.ErrDead) || !strings.Contains(err.Error(), "shutting down") {
		t.Errorf("the stubborn job ended with %v", err)
	}
}

func TestSecondInterruptDoesNotWaitForTheDrain(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), `drain: 1h
jobs: {long: {command: "echo >> began; sleep 600"}}`)
	node := s.run("a")
	s.add("long", "{}")
	s.awaitLines("began", 1)
	node.Signal(syscall.SIGINT)
	node.AwaitOutput(t, "stopping")
	node.Signal(syscall.SIGINT)
	testenv.Receive(t, node.Done())
}

func TestHangupReloadsAndABadFileChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), `jobs: {say: {command: echo old >> said}}`)
	node := s.run("a")
	oldFile, client := s.connect()

	s.write("jobs: {say: {command: echo bad >> said}, other: {command: x, priority: 500}}")
	node.Signal(syscall.SIGHUP)
	node.AwaitOutput(t, "config.yaml:4: job \\\"other\\\": priority 500")
	testenv.Check(t, s.add("say", "{}")())

	s.write(`
drain: 1s
jobs:
  say: {command: echo new >> said, queue: fresh}
  beat: {schedule: "@every 1s", command: echo >> beats, queue: fresh}
`)
	node.Signal(syscall.SIGHUP)
	node.AwaitOutput(t, `"msg":"reloaded"`)
	node.AwaitOutput(t, `"fields":["drain"]`)
	testenv.Check(t, s.add("say", "{}")())
	inOldQueue, _ := app.Definition(oldFile, "say")
	_, err := inOldQueue.Enqueue(t.Context(), client, nil)
	testenv.Check(t, err)
	if said := s.awaitLines("said", 3); !slices.Equal(said, []string{"old", "new", "new"}) {
		t.Errorf("the job said %q", said)
	}
	s.awaitLines("beats", 1)
}

func TestJobsRunOnTheNodesThatTheyName(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), `
jobs:
  each: {schedule: "@every 1s", nodes: all, command: echo $LOCKSTEP_TICK $LOCKSTEP_NODE >> each}
  one: {schedule: "@every 1s", nodes: b, command: echo $LOCKSTEP_NODE >> one}
  gone: {nodes: c, start_within: 100ms, command: "true"}
`)
	s.run("a")
	s.run("b")
	testenv.Eventually(t, "a tick that ran on both nodes", func() bool {
		lines := s.lines("each")
		return slices.ContainsFunc(lines, func(line string) bool {
			tick, onA := strings.CutSuffix(line, " a")
			return onA && slices.Contains(lines, tick+" b")
		})
	})
	if ran := slices.Compact(s.awaitLines("one", 3)); !slices.Equal(ran, []string{"b"}) {
		t.Errorf("b's job ran on %q", ran)
	}
	testenv.Check(t, s.add("each", "{}")())
	if err := s.add("gone", "{}")(); !errors.Is(err, jobs.ErrExpired) {
		t.Errorf("the job of a node that is not there ended with %v", err)
	}
}

func TestSecretsReachNoLogErrorOrRecord(t *testing.T) {
	t.Parallel()
	const password, token = "pass-8d1f0c", "token-77ab21"
	server := testenv.NewRedis(t, "--rdbcompression", "no")
	rdb := server.Client(t)
	testenv.Check(t, rdb.Do(t.Context(), "ACL", "SETUSER", "shop", "on", ">"+password, "~*", "&*", "+@all").Err())
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.URL.String()+" "+r.Header.Get("Authorization"), http.StatusForbidden)
	}))
	defer mirror.Close()
	s := newSite(t, server.URL(), `
log: {level: debug}
defaults: {on_failure: alert}
jobs:
  alert: {command: "cat; env; echo >> alerts"}
  print: {command: "env; exit 1", env: {KEY: "${TOKEN}"}}
  missing: {command: ["./${TOKEN}"]}
  call: {http: {url: "`+mirror.URL+`/${TOKEN}", headers: {Authorization: "Bearer ${TOKEN}"}}}
`)
	url := strings.Replace(server.URL(), "//", "//shop:"+password+"@", 1)
	s.env = []string{"TOKEN=" + token, "LOCKSTEP_REDIS_URL=" + url}
	node := s.run("a")
	seen := map[string]string{}
	for _, name := range []string{"print", "missing", "call"} {
		seen["the error of "+name] = fmt.Sprint(s.add(name, "{}")())
	}
	s.awaitLines("alerts", 3)
	node.Signal(syscall.SIGTERM)
	testenv.Check(t, node.Wait())
	seen["the log"] = node.Output()
	for _, key := range rdb.Keys(t.Context(), "*").Val() {
		seen["Redis"] += key + rdb.Dump(t.Context(), key).Val()
	}
	if !strings.Contains(seen["Redis"], "KEY=${TOKEN}") || !strings.Contains(seen["the log"], "Bearer ${TOKEN}") {
		t.Fatalf("the output was not kept and logged: %s", seen["the log"])
	}
	for what, bad := range map[string]string{"a wrong user": strings.Replace(url, "shop", "nobody", 1), "a bad option": url + "?what=1"} {
		s.env[1] = "LOCKSTEP_REDIS_URL=" + bad
		output, err := s.command("run").CombinedOutput()
		if seen[what] = string(output); err == nil || !strings.Contains(seen[what], "xxxxx@") {
			t.Errorf("%s: %v: %s", what, err, output)
		}
	}
	for where, text := range seen {
		if strings.Contains(text, password) || strings.Contains(text, token) {
			t.Errorf("a secret is in %s", where)
		}
	}
}

func TestBadFileIsOneLineFromRunAndValidate(t *testing.T) {
	t.Parallel()
	for rest, want := range map[string]string{
		"jobs: {a: {command: x, timeout: 30}}":   "config.yaml:4: jobs.a.timeout: 30 has no unit: write 30s, 30m or 30h\n",
		"jobs: {a: {unique: {key: x}}}":          "config.yaml:4: jobs.a.unique: the programs that enqueue a job declared in Go decide what is a duplicate: set Unique in its definition\n",
		"jobs: {a: {command: x, priority: 101}}": "config.yaml:4: job \"a\": priority 101 is outside -100 to 100\n",
	} {
		s := newSite(t, testenv.SharedRedis(t).URL(), rest)
		for _, command := range []string{"run", "validate"} {
			if output, err := s.command(command).CombinedOutput(); err == nil || string(output) != want {
				t.Errorf("%s: %v: %s", command, err, output)
			}
		}
	}
	output, err := newSite(t, "embedded", "jobs: {a: {command: x}}").command("validate").CombinedOutput()
	if err != nil || string(output) != "config.yaml is valid (jobs: 1, workflows: 0)\n" {
		t.Errorf("a good file: %v: %s", err, output)
	}
}

func TestValidateAndVersionPrintJSON(t *testing.T) {
	t.Parallel()
	s := newSite(t, "embedded", "jobs: {a: {command: x}}")
	for command, want := range map[string]string{"validate": `{"jobs":1,"workflows":0}`, "version": `"version":"`} {
		if output, err := s.command(command, "--json").Output(); err != nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: %v: %s", command, err, output)
		}
	}
}
