package jobs

import (
	"encoding/base32"
	"math/rand/v2"
	"strings"

	"github.com/google/uuid"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// An ID names a job. Those that Lockstep makes sort by time.
type ID string

const (
	idAlphabet = "0123456789abcdefghjkmnpqrstvwxyz"
	idLength   = 26
	maxID      = 200
)

var idEncoding = base32.NewEncoding(idAlphabet).WithPadding(base32.NoPadding)

// NewID returns the ID of a job that is to live in the partition of a key, or
// in any if the key is empty. It is a UUID version 7 whose last ten bits name the partition.
func NewID(key string) ID {
	if key == "" {
		return newID(rand.N(store.Buckets))
	}
	return newID(store.Bucket(key))
}

// NewIDIn returns the ID of a job that is to live in a partition. It is for Lockstep's own packages.
func NewIDIn(p *store.Partition) ID { return newID(p.Index) }

func newID(bucket int) ID {
	id := uuid.Must(uuid.NewV7())
	var text [idLength]byte
	idEncoding.Encode(text[:], id[:])
	text[idLength-2], text[idLength-1] = idAlphabet[bucket>>5], idAlphabet[bucket&31]
	return ID(text[:])
}

// Home returns the partition that the job lives in. It is for Lockstep's own packages.
func (id ID) Home(partitions store.Partitions) *store.Partition {
	if len(partitions) > 1 && len(id) == idLength {
		high, low := strings.IndexByte(idAlphabet, id[idLength-2]), strings.IndexByte(idAlphabet, id[idLength-1])
		if high >= 0 && low >= 0 {
			return partitions[(high<<5|low)%len(partitions)]
		}
	}
	return partitions.Of(string(id))
}

func (id ID) field() string { return store.Escape(string(id)) }
