package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The limits of a request.
const (
	MaxKeyBytes = 1024
	MaxKeys     = 1000
)

// A Mode is how a key is held, as holders.lua writes it.
type Mode string

// The modes that take no number.
const (
	Exclusive Mode = "x"
	Shared    Mode = "s"
)

// Permits is the mode of one of n permits.
func Permits(n int) Mode { return Mode(strconv.Itoa(n)) }

// Rate is the mode of one of n starts in a period. It is spent, not held.
func Rate(n int, period time.Duration) Mode {
	return Mode("r" + strconv.Itoa(n) + "/" + Millis(period))
}

// Permits returns the number of permits, or 0 for another kind of mode.
func (m Mode) Permits() int {
	if m == Exclusive || m == Shared {
		return 0
	}
	n, _ := strconv.Atoi(string(m))
	return n
}

// IsRate reports whether m was made by [Rate].
func (m Mode) IsRate() bool { return strings.HasPrefix(string(m), "r") }

// Rate returns what [Rate] was given, or zeros for another kind of mode.
func (m Mode) Rate() (n int, period time.Duration) {
	if !m.IsRate() {
		return 0, 0
	}
	f := Fields{string(m[1:])}
	n, _ = strconv.Atoi(f.Until('/'))
	return n, f.Duration()
}

// A Lock is a key and the mode in which it is wanted.
type Lock struct {
	Key  string
	Mode Mode
}

// Normalize checks locks, and returns them sorted with each key once. A key that
// is wanted in two ways is taken with the fewer permits, or else exclusively.
func Normalize(locks []Lock) ([]Lock, error) {
	for _, lock := range locks {
		switch {
		case lock.Key == "":
			return nil, errors.New("a key is empty")
		case len(lock.Key) > MaxKeyBytes:
			return nil, fmt.Errorf("key %.40q... is longer than the limit of 1 KiB", lock.Key)
		case lock.Mode != Exclusive && lock.Mode != Shared && !lock.Mode.IsRate() && lock.Mode.Permits() < 1:
			return nil, fmt.Errorf("key %q needs at least one permit, not %s", lock.Key, lock.Mode)
		}
	}
	if len(locks) < 2 {
		return locks, nil
	}
	sorted := slices.Clone(locks)
	slices.SortFunc(sorted, func(a, b Lock) int { return cmp.Compare(a.Key, b.Key) })
	merged := sorted[:1]
	for _, lock := range sorted[1:] {
		switch last := &merged[len(merged)-1]; {
		case last.Key != lock.Key:
			merged = append(merged, lock)
		case last.Mode.Permits() > 0 && lock.Mode.Permits() > 0:
			last.Mode = Permits(min(last.Mode.Permits(), lock.Mode.Permits()))
		case last.Mode != lock.Mode:
			last.Mode = Exclusive
		}
	}
	if len(merged) > MaxKeys {
		return nil, fmt.Errorf("%d keys are more than the limit of 1,000 in a request", len(merged))
	}
	return merged, nil
}

// Nested starts the text of a nested request. The ID of a hold that is not to
// hinder the request may follow, before the space.
const Nested = "^"

// Encode returns the text of a request. Its nesting is "", or starts with [Nested].
func Encode(nesting string, locks []Lock) string {
	if nesting == "" && len(locks) == 1 {
		return string(locks[0].Mode) + ":" + Escape(locks[0].Key)
	}
	fields := make([]string, 0, len(locks)+1)
	if nesting != "" {
		fields = append(fields, nesting)
	}
	for _, lock := range locks {
		fields = append(fields, string(lock.Mode)+":"+Escape(lock.Key))
	}
	return strings.Join(fields, " ")
}

// Nesting returns the nesting of an encoded request.
func Nesting(request string) string {
	if !strings.HasPrefix(request, Nested) {
		return ""
	}
	nesting, _, _ := strings.Cut(request, " ")
	return nesting
}

// Decode returns the locks of an encoded request.
func Decode(request string) (locks []Lock) {
	for field := range strings.SplitSeq(request, " ") {
		if mode, key, ok := strings.Cut(field, ":"); ok {
			locks = append(locks, Lock{Unescape(key), Mode(mode)})
		}
	}
	return locks
}

// A Share is the locks of a request that are in one partition.
type Share struct {
	Partition *Partition
	Locks     []Lock
}

// Split appends the shares of locks to shares, in rising order of partition.
func (ps Partitions) Split(shares []Share, locks []Lock) []Share {
	if len(ps) == 1 && len(locks) > 0 {
		return append(shares, Share{ps[0], locks})
	}
	for _, lock := range locks {
		p := ps.Of(lock.Key)
		i, found := slices.BinarySearchFunc(shares, p.Index, func(s Share, index int) int { return s.Partition.Index - index })
		if !found {
			shares = slices.Insert(shares, i, Share{Partition: p})
		}
		shares[i].Locks = append(shares[i].Locks, lock)
	}
	return shares
}
