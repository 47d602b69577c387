package telemetry

import (
	"cmp"
	"strings"
	"sync"
)

// A label has at most maxNames values of its own, so that names made from data cannot flood Prometheus.
const (
	maxNames = 200
	other    = "(other)"
	unnamed  = "(unnamed)"
)

// byName keeps a value for each of the first names that it is asked for, and one for all the rest.
type byName[T any] struct {
	build  func(label string) T
	rest   func() T
	values sync.Map
	count  int
	adding sync.Mutex
}

func newByName[T any](build func(label string) T) *byName[T] {
	return &byName[T]{build: build, rest: sync.OnceValue(func() T { return build(other) })}
}

func (b *byName[T]) get(name string) T {
	if value, ok := b.values.Load(name); ok {
		return value.(T)
	}
	b.adding.Lock()
	defer b.adding.Unlock()
	if value, ok := b.values.Load(name); ok {
		return value.(T)
	}
	if b.count == maxNames {
		return b.rest()
	}
	name = strings.Clone(name) // it may be part of a large reply
	value := b.build(cmp.Or(strings.ToValidUTF8(name, "\uFFFD"), unnamed))
	b.values.Store(name, value)
	b.count++
	return value
}
