package cron

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// standIn is the tick of a schedule's stored job, which ticks.lua replaces.
var standIn = time.Unix(1, 0).UTC()

// encode returns the terms and the job of a complete schedule, as schedules.lua describes them.
func (s *Schedule) encode(home *store.Partition) (terms, job string) {
	template := s.Job.submission
	template.Tick, template.Parent, template.Unique = standIn, "ticks:"+s.Name, jobs.Unique{}
	op := template.Op(home)
	job = op[2] + "\t" + op[3]
	terms = strings.Join([]string{
		store.Escape(s.Zone) + "," + store.Escape(strings.Join(strings.Fields(s.Expr), " ")),
		string(s.Overlap), store.Millis(template.StartWithin), strconv.Itoa(len(job)),
		string(s.Missed), strconv.Itoa(s.MissedCap), store.Millis(s.Jitter), store.Millis(template.Delay),
		template.Kind, template.Queue,
	}, " ")
	digest := sha256.Sum256([]byte(terms + "\n" + job))
	return base64.RawURLEncoding.EncodeToString(digest[:9]) + " " + terms, job
}

// A record is what Go reads of a schedule's row.
type record struct {
	version string // what agenda.advance compares
	// from is the next tick if it is planned, and else the time that ticks come after.
	from     time.Time
	planned  bool
	paused   bool
	active   jobs.ID
	waiting  int
	declared bool
	timing

	overlap       Overlap
	missed        Missed
	missedCap     int
	jitter, delay time.Duration
	kind, queue   string
}

type timing struct{ expr, zone string }

func parseRecord(row string) (r record) {
	f := store.Fields{Rest: row}
	from, _, _ := f.Next(), f.Next(), f.Next()
	r.from, r.planned = (&store.Fields{Rest: strings.TrimLeft(from, "at")}).Time(), strings.HasPrefix(from, "t")
	r.paused, r.active, r.waiting = strings.HasPrefix(f.Next(), "paused"), jobs.ID(f.Text()), int(f.Int())
	r.declared, r.version = f.Next() != store.None, from+" "+f.Next()
	r.zone, r.expr = store.Unescape(f.Until(',')), f.Text()
	r.overlap, _, _ = Overlap(f.Next()), f.Next(), f.Next()
	r.missed, r.missedCap, r.jitter, r.delay = Missed(f.Next()), int(f.Int()), f.Duration(), f.Duration()
	r.kind, r.queue = f.Next(), f.Next()
	return r
}

// encodeTicks writes ticks as ticks.lua takes them, each with a new job's ID.
func (r *record) encodeTicks(home *store.Partition, cause Cause, ticks ...time.Time) string {
	var text []byte
	for _, tick := range ticks {
		text = fmt.Appendf(text, "%s,%s,%d,%s,", jobs.NewIDIn(home), cause, tick.UnixMilli(), store.Millis(r.pause(cause)))
		text = append(tick.UTC().AppendFormat(text, time.RFC3339Nano), ' ')
	}
	return string(text)
}

func unixMillis(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }
