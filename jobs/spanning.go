package jobs

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/watchdog"
)

// span tries for a job's keys in other partitions. If it does not get them all,
// the job goes back to sleep in their lines, as spans.lua describes.
func (e *execution) span() bool {
	a, h := e.attempts[0], e.handler
	id, lane, sent := a.ID.field(), a.queue+"/"+a.kind, time.Now()
	var tries []store.Routed
	for _, share := range e.dispatcher.partitions.Split(nil, a.locks) {
		if share.Partition != e.feed.partition {
			request := store.Encode(e.adoption.Nesting, share.Locks)
			op := store.Op{"spans.take", id, e.id, request, a.ticket, lane, store.Millis(max(h.lease, h.atLeast)), a.wait}
			tries = append(tries, store.Routed{Partition: share.Partition, Op: op})
		}
	}
	store.SendEach(tries)
	var got []watchdog.Part
	how := ""
	for _, try := range tries {
		part := watchdog.Part{Partition: try.Partition, ID: e.id, Request: try.Op[3], Until: sent.Add(h.lease)}
		switch reply, err := try.Call.Wait(context.Background()); {
		case err != nil:
			how = "line"
			try.Partition.Send("holds.release", part.ID, part.Request, "0")
		case reply != "wait":
			part.Token, _ = strconv.ParseInt(reply, 10, 64)
			got = append(got, part)
		case how == "":
			how = "z" + strconv.Itoa(try.Partition.Index)
		}
	}
	if how == "" || a.wait == "0" {
		e.adoption.Parts = append(e.adoption.Parts, got...)
	} else {
		for _, part := range got {
			part.Partition.Send("spans.yield", id, e.id, part.Request, a.ticket, lane, strconv.FormatInt(part.Token, 10))
		}
	}
	if how != "" {
		e.giveBack(how)
	}
	return how == ""
}

// carry takes a partition's notes to the jobs that they are for. What fails is noted again.
func (d *dispatcher) carry(ctx context.Context, from *store.Partition, notes string) {
	var wakes []store.Routed
	for note := range strings.SplitSeq(notes, "\x1f") {
		id, ticket, _ := strings.Cut(note, " ")
		home := ID(store.Unescape(id)).Home(d.partitions)
		wakes = append(wakes, store.Routed{Partition: home, Op: store.Op{"spans.wake", id, ticket, strconv.Itoa(from.Index)}})
	}
	store.SendEach(wakes)
	for _, wake := range wakes {
		if reply, _ := wake.Call.Wait(ctx); reply == "gone" {
			from.Send("spans.drop", wake.Op[1], wake.Op[2])
		}
	}
}
