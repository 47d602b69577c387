package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/app/doctor"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestStuckJobIsExplainedAndFreed(t *testing.T) {
	onEachEngine(t, `jobs: {sync: {command: [sleep, "#{it}"], lock: {key: "it's mine"}}}`, func(t *testing.T, s *site) {
		hung := s.enqueue("sync", "600")
		s.awaitState(hung, jobs.Running)
		next := s.enqueue("sync", "0")
		s.awaitState(next, jobs.Parked)
		s.do("jobs", "why", next).want(0, `is held by job "`+hung, "scheduler jobs cancel "+hung, `scheduler locks revoke 'it'\''s mine'`)
		s.do("locks", "list").want(0, "it's mine", hung)
		s.do("jobs", "delete", hung).want(exitRefused, "running")
		s.do("jobs", "cancel", "nobody", hung).want(exitNotFound, "no such job", "Cancelled job "+hung)
		s.awaitState(next, jobs.Succeeded)
		s.do("jobs", "show", hung).want(0, "Attempt 1: cancelled on web1")
		s.do("locks", "revoke", "it's mine").want(exitNotFound)
	})
}

func TestBulkActionsTakeOnlyWhatTheFilterDoes(t *testing.T) {
	onEachEngine(t, greeting, func(t *testing.T, s *site) {
		s.do("queues", "pause", "defaults").want(exitNotFound)
		s.feed("1\n2\n3", "enqueue", "fail", "-", "--wait").want(exitFailed)
		s.do("queues", "pause", "default").want(0)
		s.do("queues", "list").want(0, "paused")
		id := s.enqueue("greet", `{"name": "Ada"}`)
		s.do("jobs", "why", id).want(0, "scheduler queues resume default")
		s.do("jobs", "dead").want(0, "exit status #")

		s.do("jobs", "delete").want(exitMisuse, "--all")
		s.do("jobs", "delete", "--state", "dead", "--kind", "").want(exitMisuse, "empty")
		s.do("jobs", "delete", id, "--dry-run").want(exitMisuse)
		s.do("jobs", "delete", "--all", "--dry-run").want(0, "Would delete 4 jobs")
		s.do("jobs", "retry", "--cause", "exit status #").want(0, "Retried 3 jobs")
		if tally := ask[jobs.Tally](s, "jobs", "cancel", "--kind", "fail"); tally.Changed != 3 {
			t.Errorf("cancelled %+v", tally)
		}
		s.do("jobs", "delete", "--state", "Cancelled").want(0, "Deleted 3 jobs")
		s.do("queues", "resume", "default").want(0)
		s.awaitState(id, jobs.Succeeded)
		if left := ask[[]jobs.Summary](s, "jobs", "list"); len(left) != 1 {
			t.Errorf("these are left: %+v", left)
		}
	})
}

func TestListsGoOnAcrossPages(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), "jobs: {a: {command: x}}")
	s.feed(strings.Repeat("1\n", 1200)+`"needle"`, "enqueue", "a", "-").want(0)
	s.do("jobs", "list").want(0, "may be more")
	_, client := s.connect()
	for key := range 1200 {
		_, err := client.Locker().Acquire(t.Context(), locking.Exclusive("k"+count(key)))
		testenv.Check(t, err)
	}
	testenv.NewProcess(t, s.command("lock", "k999", "--", "true"))
	s.awaitWaiters("k999", 1)
	got := []int{
		len(ask[[]jobs.Summary](s, "jobs", "list", "--limit", "0")), len(ask[[]jobs.Summary](s, "jobs", "list", "--search", "NEEDLE")),
		len(ask[[]locking.KeyState](s, "locks", "list", "--limit", "0")), len(ask[[]locking.KeyState](s, "locks", "list", "--prefix", "k99")),
		ask[[]locking.KeyState](s, "locks", "list", "--limit", "1")[0].Waiting,
	}
	if !slices.Equal(got, []int{1201, 1, 1200, 11, 1}) {
		t.Errorf("the lists gave %v", got)
	}
}

func TestSchedulesAreTriggeredPausedAndBackfilled(t *testing.T) {
	onEachEngine(t, `jobs:
  yearly: {schedule: "@yearly", timezone: Asia/Tokyo, command: echo $LOCKSTEP_TICK >> ticks}
  slow: {schedule: "@yearly", command: sleep 600}
  tidy: {schedule: "@yearly", command: "true", nodes: all}
`, func(t *testing.T, s *site) {
		testenv.Eventually(t, "the schedules", func() bool { return len(ask[[]cron.Info](s, "cron", "list")) == 3 })
		s.do("cron", "trigger", "tidy").want(exitNotFound, "tidy@web1")
		backfill := []string{"cron", "backfill", "yearly", "--from", "2020-01-01", "--to", "2021-01-01"}
		s.do(append(backfill, "--dry-run")...).want(0, "2020-01-01T00:00:00+09:00\n2021-01-01T00:00:00+09:00\n")
		s.do("cron", "history", "yearly").want(0, "No ticks")
		s.do(backfill...).want(0, "Added 2 ticks")
		if ticks := s.awaitLines("ticks", 2); !slices.Equal(ticks, []string{"2019-12-31T15:00:00Z", "2020-12-31T15:00:00Z"}) {
			t.Errorf("it ran %q", ticks)
		}
		s.do("cron", "pause", "slow", "nothing").want(exitNotFound, "Paused schedule slow")
		s.do("cron", "list").want(0, "paused")
		s.awaitState(strings.TrimSpace(s.do("cron", "trigger", "slow").want(0).stdout), jobs.Running)
		s.do("cron", "trigger", "slow").want(exitRefused, "overlap")
		s.do("cron", "history", "slow").want(0, "skipped: overlap")
		s.do("doctor", "--strict").want(exitFailed, `Paused: "slow"`)
		if s.do("cron", "resume", "slow").want(0); ask[[]cron.Info](s, "cron", "list")[0].Paused {
			t.Error("it is still paused")
		}
		s.do("doctor").want(0, "Live nodes: 1")
		s.do("nodes").want(0, "web1", "default")
	})
}

func TestCronNextNeedsNoFile(t *testing.T) {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir()}
	a := s.do("cron", "next", "30 2 * * *", "--timezone", "Europe/Berlin", "--from", "2027-03-27 02:00", "--count", "3").want(0)
	if a.stdout != "2027-03-27T02:30:00+01:00\n2027-03-28T03:00:00+02:00\n2027-03-29T02:30:00+02:00\n" {
		t.Errorf("it printed %q", a.stdout)
	}
	s.do("cron", "next", "61 * * * *").want(exitMisuse, "61")
	s.do("cron", "next", "@daily", "--from", "01/02/2027").want(exitMisuse, "is not a time")
}

func TestRunsAreStartedSignalledCancelledAndRetried(t *testing.T) {
	onEachEngine(t, `jobs:
  stage: {command: echo stage >> log}
  unstage: {command: echo unstage >> log}
workflows:
  release:
    steps:
      stage: {job: stage, undo: unstage}
      approval: {signal: approved, timeout: 1h, after: [stage]}
`, func(t *testing.T, s *site) {
		s.do("workflows", "start", "relaese").want(exitNotFound, `did you mean "release"?`)
		s.do("enqueue", "release").want(exitFailed, "is a workflow")
		id := strings.TrimSpace(s.do("workflows", "start", "release", `{"v": 1}`).want(0).stdout)
		testenv.Eventually(t, "the first step", func() bool { return ask[workflow.Run](s, "workflows", "show", id).Done > 0 })
		s.do("workflows", "list", "--state", "running").want(0, id)
		s.do("workflows", "signal", id, "other").want(exitNotFound)
		s.do("workflows", "cancel", id).want(0)
		s.awaitState(id, jobs.Cancelled)
		s.do("workflows", "show", id).want(0, "unstage succeeded")
		s.do("workflows", "signal", id, "approved").want(exitRefused)
		s.do("workflows", "retry", id).want(0)
		s.awaitLines("log", 3)
		s.do("workflows", "signal", id, "approved", "true").want(0)
		s.awaitState(id, jobs.Succeeded)
		s.do("workflows", "delete", id).want(0)
		s.do("workflows", "show", id).want(exitNotFound)
	})
}

func TestDoctorNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.NewRedis(t, "--appendonly", "no").URL(), "jobs: {a: {command: x, nodes: web9}}")
	var warned []string
	for _, finding := range ask[[]doctor.Finding](s, "doctor") {
		if finding.Level != doctor.OK {
			warned = append(warned, finding.Check)
		}
	}
	if !slices.Equal(warned, []string{"persistence", "nodes", "nodes"}) {
		t.Errorf("it warned of %q", warned)
	}
	s.run("web1")
	s.enqueue("b", "--force")
	testenv.Eventually(t, "the node", func() bool { return len(ask[[]jobs.Node](s, "nodes", "list")) > 0 })
	s.do("doctor").want(exitFailed, "problem", `only on "web9"`)
}

func TestSlipsHaveTheirOwnStatus(t *testing.T) {
	t.Parallel()
	s := newSite(t, "embedded", "")
	s.do("jobs", "list").want(exitUnavailable, "scheduler run")
	s.do("jobs", "list", "--config", "other.yaml").want(exitFailed, "other.yaml", "--config")
	s.do("jobs", "lsit", "--state", "dead").want(exitMisuse, `did you mean "list"?`)
	s.do("jobs", "list", "--state", "failed").want(exitMisuse, "one of running")
	s.do("cron", "backfill", "a").want(exitMisuse, "from")
	s.do("lock", "key", "true").want(exitMisuse, "then --")
	s.do("lock", "--wait", "5", "key", "--", "true").want(exitMisuse, "has no unit")
}
