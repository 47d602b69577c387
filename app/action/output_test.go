package action

import (
	"strings"
	"testing"
)

func TestTailKeepsTheLastWholeCharacters(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("語", tailBytes) + "end"
	for _, size := range []int{7, 4096, len(text)} {
		var tail Tail
		for rest := text; rest != ""; rest = rest[min(size, len(rest)):] {
			_, _ = tail.Write([]byte(rest[:min(size, len(rest))]))
		}
		if got := tail.String(); got != text[len(text)-tailBytes+1:] {
			t.Errorf("writes of %d: kept %d bytes", size, len(got))
		}
	}
}

func TestSecretsAreMaskedWhereverWritesSplitThem(t *testing.T) {
	t.Parallel()
	const text, want = "a abcdef aabcd abc abcde", "a ${LONG} a${SHORT} abc ${SHORT}e"
	for i := range len(text) {
		var out strings.Builder
		m := masker{secrets: secrets{{"LONG", []byte("abcdef")}, {"SHORT", []byte("abcd")}}, out: &out}
		_, _ = m.Write([]byte(text[:i]))
		_, _ = m.Write([]byte(text[i:]))
		if m.flush(); out.String() != want {
			t.Errorf("split at %d: got %q", i, out.String())
		}
	}
}
