package locking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

const (
	defaultPage = 100
	largestPage = 1000
	// listedHolders is how many holders of each key a list shows.
	listedHolders = 10
	// largestScan keeps one HSCAN to a few milliseconds.
	largestScan = 4000
	// pageTime is how long a page looks for keys that match.
	pageTime = 100 * time.Millisecond
)

// ErrBadCursor means that a [KeyQuery] has a cursor which no page gave.
var ErrBadCursor = errors.New("not the cursor of a page")

// A KeyQuery selects a page of keys. Its zero value is the first page of all keys.
type KeyQuery struct {
	Prefix string
	// Cursor is the Next of the page before.
	Cursor string
	// Limit is about how many keys to return: 100 by default, and at most 1,000.
	Limit int
}

// A KeyPage is some keys that are held or waited for, sorted within the page.
type KeyPage struct {
	Keys []KeyState `json:"keys"`
	// Next is empty after the last page. An earlier page may be short or empty.
	Next string `json:"next,omitempty"`
}

// ListKeys returns a page of the keys in use, without their waiters. A key that
// is in use from the first page to the last is on at least one.
func (l *Locker) ListKeys(ctx context.Context, query KeyQuery) (KeyPage, error) {
	partitions, err := l.inspectable(ctx)
	if err != nil {
		return KeyPage{}, fmt.Errorf("list keys: %w", err)
	}
	var index, cursor uint64
	if query.Cursor != "" {
		if _, err := fmt.Sscanf(query.Cursor, "%d-%d", &index, &cursor); err != nil || index >= uint64(len(partitions)) {
			return KeyPage{}, fmt.Errorf("list keys: %.40q is %w", query.Cursor, ErrBadCursor)
		}
	}
	page, limit, pattern := KeyPage{Keys: []KeyState{}}, pageSize(query.Limit), prefixPattern(query.Prefix)
	for began, scanned := time.Now(), 0; ; {
		// The rarer the matches have been, the more rows to look at.
		count := min((limit-len(page.Keys))*max(1, scanned/(len(page.Keys)+1)), largestScan)
		var scan *redis.ScanCmd
		p := partitions[index]
		now, err := p.Read(ctx, func(pipe redis.Pipeliner) {
			scan = pipe.HScan(ctx, p.Key(store.Locks), cursor, pattern, int64(count))
		})
		if err != nil {
			return KeyPage{}, fmt.Errorf("list keys: %w", err)
		}
		rows, next := scan.Val()
		for row := range slices.Chunk(rows, 2) {
			if key := store.Unescape(row[0]); strings.HasPrefix(key, query.Prefix) && !strings.Contains(row[0], " ") {
				if err := addAnnexes(ctx, p, row[0], &row[1]); err != nil {
					return KeyPage{}, fmt.Errorf("list keys: %w", err)
				}
				if state, _ := parseRow(key, row[1], now, listedHolders); state.inUse() {
					page.Keys = append(page.Keys, state)
				}
			}
		}
		if cursor = next; cursor != 0 {
			scanned += count
		} else if index++; index == uint64(len(partitions)) {
			break
		}
		if len(page.Keys) >= limit || time.Since(began) > pageTime {
			page.Next = fmt.Sprintf("%d-%d", index, cursor)
			break
		}
	}
	slices.SortFunc(page.Keys, func(a, b KeyState) int { return cmp.Compare(a.Key, b.Key) })
	return page, nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// prefixPattern matches at least the stored keys that start with prefix.
func prefixPattern(prefix string) string {
	if prefix == "" || prefix == store.None { // whole keys like these are stored in a form of their own
		return "*"
	}
	return globEscaper.Replace(store.Escape(prefix)) + "*"
}

func pageSize(limit int) int { return min(cmp.Or(max(limit, 0), defaultPage), largestPage) }

// Contended returns the keys with the most waiters, most first and without the
// waiters themselves. A limit of 0 means 100, and the most is 1,000.
func (l *Locker) Contended(ctx context.Context, limit int) ([]KeyState, error) {
	partitions, err := l.inspectable(ctx)
	if err != nil {
		return nil, fmt.Errorf("list contended keys: %w", err)
	}
	limit, states := pageSize(limit), []KeyState{}
	for _, p := range partitions {
		// A later partition need only give the keys that can still make the list.
		least := 1
		if len(states) == limit {
			least = states[limit-1].Waiting + 1
		}
		more, err := crowds(ctx, p, least, limit)
		if err != nil {
			return nil, fmt.Errorf("list contended keys: %w", err)
		}
		states = append(states, more...)
		slices.SortFunc(states, func(a, b KeyState) int { return cmp.Or(b.Waiting-a.Waiting, cmp.Compare(a.Key, b.Key)) })
		states = states[:min(len(states), limit)]
	}
	return states, nil
}

// crowds returns the partition's most contended keys, of those with at least so many waiters.
func crowds(ctx context.Context, p *store.Partition, least, limit int) (states []KeyState, _ error) {
	keys, err := p.Store.Redis.ZRevRangeByScore(ctx, p.Key(store.Crowds),
		&redis.ZRangeBy{Min: strconv.Itoa(least), Max: "+inf", Count: int64(limit)}).Result()
	if len(keys) == 0 {
		return nil, p.Store.ReadError(ctx, err)
	}
	rows, now, err := readRows(ctx, p, store.Locks, keys...)
	for i, row := range rows {
		err = cmp.Or(err, addAnnexes(ctx, p, keys[i], &row))
		if state, _ := parseRow(store.Unescape(keys[i]), row, now, listedHolders); state.Waiting > 0 {
			states = append(states, state)
		}
	}
	return states, err
}

// Inspect returns a key's holders and its waiters in order of arrival, up to 1,000
// of each. A free key has none. The two are read a moment apart.
func (l *Locker) Inspect(ctx context.Context, key string) (state KeyState, err error) {
	defer func() {
		if err != nil {
			state, err = KeyState{}, fmt.Errorf("inspect %.100q: %w", key, err)
		}
	}()
	p, err := l.partitionOf(ctx, key)
	if err != nil {
		return state, err
	}
	rows, now, err := readRows(ctx, p, store.Locks, store.Escape(key))
	if err == nil {
		err = addAnnexes(ctx, p, store.Escape(key), &rows[0])
	}
	if err != nil {
		return state, err
	}
	state, lines := parseRow(key, rows[0], now, largestPage)
	state.Waiters, err = readWaiters(ctx, p, key, lines)
	if len(state.Waiters) < largestPage && state.Waiting <= largestPage {
		state.Waiting = len(state.Waiters)
	}
	return state, err
}

// readWaiters merges the lines of a key by ticket.
func readWaiters(ctx context.Context, p *store.Partition, key string, lines []string) (waiters []Waiter, _ error) {
	if len(lines) == 0 {
		return nil, nil
	}
	ranges := make([]*redis.StringSliceCmd, len(lines))
	_, err := p.Read(ctx, func(pipe redis.Pipeliner) {
		for i, line := range lines {
			prefix := store.Escape(key) + " " + line
			ranges[i] = pipe.ZRangeByLex(ctx, p.Key(store.Lines), &redis.ZRangeBy{Min: "[" + prefix + " ", Max: "(" + prefix + "!", Count: largestPage})
		}
	})
	var ids []string // at first with the ticket before each
	for _, members := range ranges {
		for _, member := range members.Val() {
			ids = append(ids, strings.SplitN(member, " ", 3)[2])
		}
	}
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	slices.Sort(ids)
	ids = ids[:min(len(ids), largestPage)]
	for i := range ids {
		_, ids[i], _ = strings.Cut(ids[i], " ")
	}
	records, now, err := readRows(ctx, p, store.Waiters, ids...)
	for i, record := range records {
		if waiter, live := parseWaiter(key, ids[i], record, now); live {
			waiters = append(waiters, waiter)
		}
	}
	return waiters, err
}

// addAnnexes appends to a row the readers that entries.lua keeps apart from it.
func addAnnexes(ctx context.Context, p *store.Partition, field string, row *string) error {
	var annexes []string
	for _, entry := range strings.Split(*row, "\n*")[1:] {
		number, _, _ := strings.Cut(entry, " ")
		annexes = append(annexes, field+" "+number)
	}
	if len(annexes) == 0 {
		return nil
	}
	rows, _, err := readRows(ctx, p, store.Locks, annexes...)
	*row += strings.Join(rows, "")
	return err
}

// readRows returns some fields of a hash, "" for a missing one, and Redis's time.
func readRows(ctx context.Context, p *store.Partition, table store.Table, fields ...string) ([]string, time.Time, error) {
	var values *redis.SliceCmd
	now, err := p.Read(ctx, func(pipe redis.Pipeliner) { values = pipe.HMGet(ctx, p.Key(table), fields...) })
	if err != nil {
		return nil, now, err
	}
	rows := make([]string, len(fields))
	for i, value := range values.Val() {
		rows[i], _ = value.(string)
	}
	return rows, now, nil
}

// Revoke refuses the renewals of the hold on key with this [Holder.ID], or of all
// the key's holds if id is empty, and returns their number. A holder is cancelled
// with [ErrLost] at its next renewal, and the key is free once it releases or its
// lease ends. A hold that is only kept ends at once.
func (l *Locker) Revoke(ctx context.Context, key, id string) (int, error) {
	p, err := l.partitionOf(ctx, key)
	reply := ""
	if err == nil {
		reply, err = p.Do(ctx, "upkeep.revoke", store.Escape(key), id)
	}
	if err != nil {
		return 0, fmt.Errorf("revoke %.100q: %w", key, err)
	}
	return strconv.Atoi(reply)
}

func (l *Locker) partitionOf(ctx context.Context, key string) (*store.Partition, error) {
	if _, err := store.Normalize(Exclusive(key).locks); err != nil {
		return nil, err
	}
	partitions, err := l.inspectable(ctx)
	if err != nil {
		return nil, err
	}
	return partitions.Of(key), nil
}

func (l *Locker) inspectable(ctx context.Context) (store.Partitions, error) {
	if l.IsQuorum() {
		return nil, fmt.Errorf("%w: a quorum locker has no single lock table", errors.ErrUnsupported)
	}
	return l.store.Open(ctx)
}
