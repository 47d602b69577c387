package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// A stretch is what one read of a section has found in one partition.
type stretch struct {
	marks   []mark
	horizon string // the last position that was looked at; empty if there are no more
}

// A mark is a job's place in a section. Positions are text, and compare across partitions.
type mark struct {
	position string
	id       ID
	key      string // in whose line a parked job stands
	summary  Summary
}

// scan looks at about size places after the search's position.
func (s *search) scan(ctx context.Context, p *store.Partition, size int) (stretch, error) {
	switch section, queue := s.sections[0], s.filter.Queue; {
	case section == Running || section == Delayed:
		return s.scanTimes(ctx, p, size)
	case section == Parked:
		return s.scanLines(ctx, p, size)
	case section == Queued && queue != "":
		return s.scanShelves(ctx, p, size, "ready/"+queue+"/", "ready/"+queue+"0")
	case section == Queued:
		return s.scanShelves(ctx, p, size, "ready/", "ready0")
	case section == Dead:
		return s.scanShelves(ctx, p, size, "dead ", "dead!")
	}
	return s.scanShelves(ctx, p, size, "done ", "done!")
}

// scanTimes has the positions '<time> <job>'.
func (s *search) scanTimes(ctx context.Context, p *store.Partition, size int) (part stretch, _ error) {
	after := store.Fields{Rest: s.after}
	op := store.Op{"control.browse", string(s.sections[0]), strconv.FormatInt(after.Int(), 10), after.Rest, strconv.Itoa(size)}
	replies, err := p.Once(ctx, []store.Op{op})
	if err != nil {
		return part, err
	}
	if store.Failed(replies[0]) {
		return part, errors.New(replies[0][1:])
	}
	for f := (store.Fields{Rest: replies[0]}); f.Rest != ""; {
		id := f.Next()
		time, _ := strconv.ParseFloat(f.Next(), 64)
		part.marks = append(part.marks, mark{position: fmt.Sprintf("%016.0f %s", time, id), id: ID(store.Unescape(id))})
	}
	if len(part.marks) == size {
		part.horizon = part.marks[size-1].position
	}
	return part, nil
}

// scanLines has the members of lines.lua as its positions.
func (s *search) scanLines(ctx context.Context, p *store.Partition, size int) (part stretch, _ error) {
	members, err := s.client.store.Redis.ZRangeByLex(ctx, p.Key(store.Lines), &redis.ZRangeBy{Min: "(" + s.after, Max: "+", Count: int64(size)}).Result()
	for _, member := range members {
		f := store.Fields{Rest: member}
		key, lane, _, id := f.Text(), f.Next()[2:], f.Next(), ID(f.Text())
		if queue, kind, isJob := strings.Cut(lane, "/"); isJob && s.admits(Parked, queue, kind) && id.Home(s.partitions) == p {
			part.marks = append(part.marks, mark{position: member, id: id, key: key})
		}
	}
	if len(members) == size {
		part.horizon = members[size-1]
	}
	return part, s.client.store.ReadError(ctx, err)
}

// scanShelves has the positions '<shelf> <stamp> <job>', between two bounds. A
// job keeps its position when others leave its bundle.
func (s *search) scanShelves(ctx context.Context, p *store.Partition, size int, from, to string) (part stretch, _ error) {
	backwards := s.sections[0].Ended()
	read := s.client.store.Redis.ZRangeByLex
	bundle := s.after[:max(strings.LastIndexByte(s.after, ' '), 0)]
	if backwards {
		read = s.client.store.Redis.ZRevRangeByLex
		if bundle != "" {
			to = min(to, bundle+"!")
		}
	} else {
		from = max(from, bundle)
	}
	// A bundle has 1 to 64 jobs, and the first may have been seen.
	bounds := &redis.ZRangeBy{Min: "[" + from, Max: "(" + to, Count: int64(size/4 + 2)}
	members, err := read(ctx, p.Key(store.Shelves), bounds).Result()
	for _, member := range members {
		head, list, _ := strings.Cut(member, "\t")
		tag := store.Fields{Rest: head}
		bundle := tag.Next() + " " + tag.Next() + " "
		wanted := !backwards || s.admits(State(tag.Next()), tag.Until('/'), tag.Next())
		ids := strings.Split(list, " ")
		slices.SortFunc(ids, s.compare)
		if !wanted {
			ids = ids[len(ids)-1:]
		}
		for _, id := range ids {
			if s.after != "" && s.compare(bundle+id, s.after) <= 0 {
				continue
			}
			if part.horizon = bundle + id; wanted {
				part.marks = append(part.marks, mark{position: part.horizon, id: ID(store.Unescape(id))})
			}
			if len(part.marks) == size {
				return part, nil
			}
		}
	}
	if len(members) < int(bounds.Count) {
		part.horizon = ""
	}
	return part, s.client.store.ReadError(ctx, err)
}
