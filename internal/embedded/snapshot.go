package embedded

import (
	"iter"
	"slices"
	"strconv"

	"github.com/alicebob/miniredis/v2"
)

// snapshot yields commands that rebuild the data, which must not change meanwhile.
func snapshot(redis *miniredis.Miniredis) iter.Seq[command] {
	const argsPerCommand = 200 // even, to keep pairs together
	return func(yield func(command) bool) {
		for _, key := range redis.Keys() {
			name, args := contents(redis, key)
			for chunk := range slices.Chunk(args, argsPerCommand) {
				if !yield(slices.Concat([]string{name, key}, chunk)) {
					return
				}
			}
		}
	}
}

// contents returns the command and arguments that fill a Redis key. The getters
// fail only for a key that is missing or of another type, and the engine's
// writes make no types but these.
func contents(redis *miniredis.Miniredis, key string) (name string, args []string) {
	switch redis.Type(key) {
	case "hash":
		fields, _ := redis.HKeys(key)
		for _, field := range fields {
			args = append(args, field, redis.HGet(key, field))
		}
		return "HSET", args
	case "zset":
		scores, _ := redis.SortedSet(key)
		for member, score := range scores {
			args = append(args, strconv.FormatFloat(score, 'g', -1, 64), member)
		}
		return "ZADD", args
	case "list":
		args, _ = redis.List(key)
		return "RPUSH", args
	case "set":
		args, _ = redis.Members(key)
		return "SADD", args
	default:
		value, _ := redis.Get(key)
		return "SET", []string{value}
	}
}
