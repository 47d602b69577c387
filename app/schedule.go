package app

import (
	"cmp"
	"encoding/json"
	"fmt"

	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
)

// Cron enqueues a job on a schedule, once a tick however many nodes declare it. The
// schedule has the job's name, and the file's entry of that name adjusts it.
func Cron[A, R any](expr string, d jobs.Definition[A, R], args A) fx.Option {
	return declare(func(nothing) declaration {
		return func(p *plan) error { return scheduleJob(p, expr, adjusted(p.file, d), args) }
	})
}

// Schedule declares a schedule as it is given: one with a name or rules of its
// own, or one that starts a workflow.
func Schedule(s cron.Schedule) fx.Option {
	return declare(func(nothing) declaration {
		return func(p *plan) error {
			p.declared = append(p.declared, s)
			return s.Validate()
		}
	})
}

// schedules is the part of a plan that concerns them.
type schedules struct {
	declared  []cron.Schedule
	scheduled map[string]bool         // the jobs that have one
	offered   map[string]func() error // adds the one that an entry gives
}

// offerSchedule lets an entry schedule a job that no call of [Cron] does.
func offerSchedule[A, R any](p *plan, d jobs.Definition[A, R]) {
	var none A
	p.offered[d.Name] = func() error { return scheduleJob(p, "", d, none) }
}

func (p *plan) scheduleEntry(entry *config.Job) error {
	if add := p.offered[entry.Name]; add != nil && entry.Schedule != "" && !p.scheduled[entry.Name] {
		return add()
	}
	return nil
}

func scheduleJob[A, R any](p *plan, expr string, d jobs.Definition[A, R], args A) error {
	if p.scheduled[d.Name] {
		return fmt.Errorf("job %q has two schedules: give one a name of its own with app.Schedule", d.Name)
	}
	p.scheduled[d.Name] = true
	entry := cmp.Or(p.file.Jobs[d.Name], new(config.Job))
	if entry.Args != nil {
		var given A
		if err := json.Unmarshal(entry.Args, &given); err != nil {
			return p.blame(d.Name, fmt.Errorf("job %q: its args do not fit: %w", d.Name, err))
		}
		args = given
	}
	s := scheduleOf(d.Name, cmp.Or(entry.Schedule, expr), entry.Ticks)
	if entry.Nodes == config.AllNodes {
		s.Name, d.Queue, d.StartWithin = onNode(d.Name, p.node), onNode(d.Queue, p.node), cmp.Or(d.StartWithin, nodePatience)
	}
	s.Job = cron.Job(d, args)
	// Only the node that can run the job declares it, so the ticks end with that node.
	if entry.Nodes == "" || entry.Nodes == config.AllNodes || entry.Nodes == p.node {
		p.declared = append(p.declared, s)
	}
	return p.blame(d.Name, s.Validate())
}

func scheduleOf(name, expr string, t config.Ticks) cron.Schedule {
	return cron.Schedule{
		Name: name, Expr: expr, Zone: t.Timezone,
		Overlap: cron.Overlap(t.Overlap), Missed: cron.Missed(t.Missed), MissedCap: t.MissedCap, Jitter: t.Jitter,
	}
}
