package action

import (
	"sync"
	"unicode/utf8"
)

// tailBytes is how much output a Tail keeps.
const tailBytes = 64 << 10

// A Tail is a writer that keeps the last 64 KiB. The zero value is ready, and it
// may be read while it is written to.
type Tail struct {
	mu      sync.Mutex
	kept    []byte
	written int64
}

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written += int64(len(p))
	if t.kept = append(t.kept, last(p)...); len(t.kept) > 2*tailBytes {
		t.kept = append(t.kept[:0], last(t.kept)...)
	}
	return len(p), nil
}

// String returns what is kept, less any piece of a character that the cut split.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := last(t.kept)
	for i := 1; t.written > tailBytes && i < utf8.UTFMax && !utf8.RuneStart(kept[0]); i++ {
		kept = kept[1:]
	}
	return string(kept)
}

func last(p []byte) []byte { return p[max(0, len(p)-tailBytes):] }
