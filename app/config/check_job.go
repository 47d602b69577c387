package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/cronexpr"
	"github.com/lockstep-scheduler/lockstep/internal/keytemplate"
)

const defaultHTTPTimeout = 30 * time.Second

func (p *parser) checkJobs(f *File) {
	p.checkSettings(f, &f.Defaults)
	// The default on_failure job, and those that it leads to, must not lead back to it.
	handlers := map[string]bool{}
	for name := f.Defaults.OnFailure; f.Jobs[name] != nil && !handlers[name]; name = f.Jobs[name].OnFailure {
		handlers[name] = true
	}
	for name, job := range sorted(f.Jobs) {
		job.Name, job.Position, job.secrets = name, Position{p.name, p.places[job].line}, p.secrets
		p.checkName(job, name)
		p.checkSettings(f, &job.Settings)
		p.checkAction(job)
		if !job.DeclaredInGo() { // a schedule declared in Go may be what the entry adjusts
			p.checkTrigger(&job.Trigger, &job.Ticks)
		} else {
			p.checkSchedule(&job.Trigger, &job.Ticks)
		}
		defaults := f.Defaults
		if handlers[name] {
			defaults.OnFailure = ""
		}
		if job.DeclaredInGo() {
			defaults.Unique = nil
		}
		p.applyDefaults(job, &defaults)
		if !job.DeclaredInGo() {
			p.checkFills(&job.Trigger, job.keys(), job.texts())
		}
	}
	if _, loop := order(f.Jobs, func(j *Job) []string { return []string{j.OnFailure} }); loop != nil {
		p.fail(&f.Jobs[loop[0]].OnFailure, "failures would go round for ever (%s): remove one on_failure", strings.Join(loop, " -> "))
	}
}

func (p *parser) applyDefaults(job *Job, defaults *Settings) {
	env := map[string]Secret{}
	maps.Copy(env, defaults.Env)
	maps.Copy(env, job.Env)
	inherit(p, &job.Settings, defaults)
	job.Env, job.Dir = env, p.absolute(job.Dir)
	if job.Rate != nil && job.Rate.Key == "" {
		job.Rate = &Rate{Key: Key(job.Name), Limit: job.Rate.Limit, Per: job.Rate.Per}
	}
	if !job.DeclaredInGo() {
		job.Attempts = cmp.Or(job.Attempts, 1)
	}
	if job.HTTP != nil {
		job.Timeout = cmp.Or(job.Timeout, defaultHTTPTimeout)
	}
}

// inherit copies from defaults each field of own that the file does not set.
func inherit[T any](p *parser, own, defaults *T) {
	for _, field := range fieldsOf(reflect.TypeFor[T]()) {
		if v := reflect.ValueOf(own).Elem().FieldByIndex(field.Index); !p.isSet(v.Addr().Interface()) {
			v.Set(reflect.ValueOf(defaults).Elem().FieldByIndex(field.Index))
		}
	}
}

func (p *parser) checkSettings(f *File, s *Settings) {
	p.checkTicks(&s.Ticks)
	p.checkJobName(f, &s.OnFailure)
	p.checkLock(s.Lock)
	p.checkUnique(s.Unique)
	if s.Queue != "" {
		p.checkName(&s.Queue, s.Queue)
	}
	if strings.EqualFold(s.Nodes, AllNodes) {
		s.Nodes = AllNodes
	} else if s.Nodes != "" {
		p.checkName(&s.Nodes, s.Nodes)
	}
	if b := s.Backoff; b != nil && b.Max != 0 && b.Max < b.Min {
		p.fail(&b.Max, "must not be less than min")
	}
	for name := range sorted(s.Env) {
		if before, _, odd := strings.Cut(name, "="); odd || name == "" {
			p.fail(&s.Env, "%q needs the form NAME: value", before)
		}
	}
}

func (p *parser) checkJobName(f *File, name *string) {
	if *name != "" && f.Jobs[*name] == nil && !p.full() {
		p.fail(name, "unknown job %q (one declared in Go needs an entry under jobs, which may be empty)%s",
			*name, suggest(*name, slices.Collect(maps.Keys(f.Jobs))))
	}
}

func (p *parser) checkTicks(t *Ticks) {
	if _, err := cronexpr.LoadZone(t.Timezone); err != nil {
		p.fail(&t.Timezone, "%v", err)
		t.Timezone = "" // reported once, not again with each schedule
	}
}

func (p *parser) checkSchedule(t *Trigger, ticks *Ticks) {
	if t.Schedule == "" {
		return
	}
	if _, err := cronexpr.Parse(t.Schedule, ticks.Timezone); err != nil {
		p.fail(&t.Schedule, "%v", err)
	}
}

// checkTrigger also refuses the fields that do nothing without a schedule.
func (p *parser) checkTrigger(t *Trigger, ticks *Ticks) {
	p.checkSchedule(t, ticks)
	for _, ptr := range []any{&t.Args, &ticks.Timezone, &ticks.Overlap, &ticks.Missed, &ticks.MissedCap, &ticks.Jitter} {
		if t.Schedule == "" && p.isSet(ptr) {
			p.fail(ptr, "has no effect without a schedule: add one, or remove this")
		}
	}
}

func (p *parser) checkLock(l *Lock) {
	if l == nil {
		return
	}
	const maxKeys = 1000
	if l.Key != "" {
		l.Keys = append([]Key{l.Key}, l.Keys...)
	}
	if len(l.Keys) == 0 || len(l.Keys) > maxKeys {
		p.fail(l, "needs key or keys, up to the limit of 1,000")
	}
	if l.Shared && l.Permits != 0 {
		p.fail(&l.Permits, "a lock is either shared or has permits: remove one of the two")
	}
}

func (p *parser) checkUnique(u *Unique) {
	switch {
	case u == nil:
	case u.Scope == "" && u.For == 0:
		u.Scope = "until_finished"
	case u.Scope == "":
		u.Scope = "period"
	case (u.Scope == "period") != (u.For != 0):
		p.fail(&u.Scope, "the scope period needs for, such as for: 1h, and the other scopes take none")
	}
}

// checkFills finds templates that would fail at every tick.
func (p *parser) checkFills(t *Trigger, keys []Key, texts []Text) {
	if t.Schedule == "" {
		return
	}
	var failure error
	for _, key := range keys {
		template, err := keytemplate.Compile[json.RawMessage](string(key))
		if err == nil {
			_, err = template.Keys(t.Args)
		}
		failure = cmp.Or(failure, err)
	}
	for _, text := range texts {
		_, err := text.Fill(t.Args, nil)
		failure = cmp.Or(failure, err)
	}
	if failure != nil {
		p.fail(&t.Schedule, "a template cannot be filled in at a tick: give the value under args: %v", failure)
	}
}

func (j *Job) keys() (keys []Key) {
	if j.Lock != nil {
		keys = append(keys, j.Lock.Keys...)
	}
	if j.Unique != nil {
		keys = append(keys, j.Unique.Key)
	}
	if j.Rate != nil {
		keys = append(keys, j.Rate.Key)
	}
	return keys
}

func (j *Job) texts() []Text {
	if j.Command != nil {
		return j.Command.Argv
	}
	texts := []Text{j.HTTP.URL}
	for _, header := range sorted(j.HTTP.Headers) {
		texts = append(texts, header)
	}
	if j.HTTP.Body != nil {
		texts = append(texts, *j.HTTP.Body)
	}
	return texts
}
