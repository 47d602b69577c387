package main

import (
	"bufio"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

const unruly = "a\x1b]0;title\a\u009b2J\r\x7f\u202eb"

func TestUsersTextReachesTheTerminalAsText(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), `jobs: {say: {command: [sh, -c, 'echo "$1"; exit 1', sh, "#{it}"], lock: {key: "#{it}", at_least: 1h}}}`)
	s.run("a")
	args, err := json.Marshal(unruly)
	testenv.Check(t, err)
	answers := []answer{s.do("enqueue", "say", string(args), "--id", unruly, "--wait").want(exitFailed, `a\x1b]0;title\a\u009b2J\r\x7f\u202eb`)}
	parked := s.enqueue("say", string(args))
	s.awaitState(parked, jobs.Parked)
	for _, command := range [][]string{{"jobs", "list"}, {"jobs", "show", unruly}, {"jobs", "why", parked}, {"locks", "list"}, {"locks", "show", unruly}} {
		answers = append(answers, s.do(command...).want(0, "title"), s.do(append(command, "--json")...).want(0, "title"))
	}
	for _, a := range append(answers, s.do("jobs", "list", "--"+unruly), s.do("__complete", "locks", "show", "")) {
		if strings.ContainsAny(a.stdout+a.stderr, "\x1b\a\u009b\r\x7f\u202e") {
			t.Errorf("%q printed %q and %q", a.args, a.stdout, a.stderr)
		}
	}
	if job := ask[jobs.Details](s, "jobs", "show", unruly); job.Keys[0] != unruly {
		t.Errorf("JSON changed the key to %q", job.Keys[0])
	}
}

func TestColumnsLineUpInWideScripts(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	p := &printer{out: bufio.NewWriter(&text)}
	table(p, []string{"库存库", "e\u0301", "👩‍🔧", "a\tb\xff", ""}, "KEY N", func(key string) []string { return []string{key, "1"} })
	p.flush()
	if want := "KEY       N\n库存库    1\ne\u0301         1\n👩‍🔧        1\na\\tb\\xff  1\n-         1\n"; text.String() != want {
		t.Errorf("got\n%swant\n%s", &text, want)
	}
}

func TestSuggestedCommandsGiveAShellTheSameWord(t *testing.T) {
	t.Parallel()
	for _, word := range []string{"sku:1", "it's $HOME; `id` *", `back\slash`, "it's\n\\" + unruly} {
		cmd := exec.Command("bash", "-c", "printf %s "+quoted(word))
		cmd.Env = []string{"LC_ALL=C.UTF-8"}
		if got, err := cmd.Output(); err != nil || string(got) != word {
			t.Errorf("%s gave %q, %v", quoted(word), got, err)
		}
	}
}
