package store

import (
	"hash/crc32"
	"math/bits"
	"strconv"
	"strings"
)

// Format is the version of everything that Lockstep stores in Redis.
const Format = 1

// MaxPartitions is the most partitions that a namespace can have.
const MaxPartitions = 256

// A Table is one of the Redis keys that every partition has. Lua knows it by
// its name in capitals, and the module that writes it describes its records.
type Table string

// The tables of the lock table.
const (
	Meta    Table = "meta"
	Locks   Table = "locks"
	Waiters Table = "waiters"
	Lines   Table = "lines"
	Crowds  Table = "crowds"
	Offers  Table = "offers"
	Alarms  Table = "alarms"
	Notes   Table = "notes"
)

// The tables of jobs.
const (
	Jobs    Table = "jobs"
	States  Table = "states"
	Blobs   Table = "blobs"
	Reports Table = "reports"
	Shelves Table = "shelves"
	Delays  Table = "delays"
	Leases  Table = "leases"
	Timers  Table = "timers"
	Unique  Table = "unique"
	Awaits  Table = "awaits"
	Counts  Table = "counts"
	Nodes   Table = "nodes"
)

// The tables of schedules.
const (
	Schedules Table = "schedules"
	Agenda    Table = "agenda"
)

// Runs is the table of workflows.
const Runs Table = "runs"

var (
	lockTables = []Table{Meta, Locks, Waiters, Lines, Crowds, Offers, Alarms, Notes}
	jobTables  = []Table{Jobs, States, Blobs, Reports, Shelves, Delays, Leases, Timers, Unique, Awaits, Counts, Nodes, Schedules, Agenda, Runs}
)

// Buckets is the number of values that [Bucket] returns.
const Buckets = 1024

// Bucket hashes a key's {tag}, or the whole key if it has none. The key's
// partition is its bucket modulo the number of partitions.
func Bucket(key string) int {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if tag, _, ok := strings.Cut(rest, "}"); ok && tag != "" {
			key = tag
		}
	}
	// The high bits of a product mix well even for keys that differ in one digit.
	return int(crc32.ChecksumIEEE([]byte(key)) * 2654435761 >> 22)
}

// hashTag returns the Redis Cluster tag of a partition. However many partitions
// there are, their slots are spread evenly over the cluster.
func hashTag(partition int) string {
	const slots = 16384
	stretch := int(bits.Reverse8(uint8(partition)))
	for n := 0; ; n++ {
		if tag := strconv.Itoa(n); int(crc16(tag))%slots/(slots/MaxPartitions) == stretch {
			return "{" + tag + "}"
		}
	}
}

// crc16 is the XMODEM checksum, which Redis Cluster takes slots from.
func crc16(text string) (sum uint16) {
	for _, b := range []byte(text) {
		sum ^= uint16(b) << 8
		for range 8 {
			sum = sum<<1 ^ 0x1021*(sum>>15)
		}
	}
	return sum
}
