package embedded

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

func TestRestartRestoresEveryTypeExactly(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	dump := func(c *redis.Client) string {
		return fmt.Sprintf("%q %q %q %q %v %q", c.Keys(ctx, "*").Val(), c.MGet(ctx, "time", "empty", "tx", "failed").Val(),
			c.HGetAll(ctx, "hash").Val(), c.LRange(ctx, "list", 0, -1).Val(),
			c.ZRangeWithScores(ctx, "zset", 0, -1).Val(), slices.Sorted(slices.Values(c.SMembers(ctx, "set").Val())))
	}
	e := start(t, dir)
	c := e.Client()
	testenv.Check(t, c.Eval(ctx, `
		redis.call('SET', 'time', table.concat(redis.call('TIME'), '.'))
		redis.call('SET', 'empty', '')
		for i = 1, 450 do
			redis.call('hset', 'hash', i, ARGV[1] .. i)
			redis.call('LPUSH', 'list', i)
			redis.call('SADD', 'set', i)
			redis.call('ZADD', 'zset', 2^53 - i, i)
		end
		redis.call('ZADD', 'zset', '+inf', 'last', '-inf', 'first', 0.1, 'popped')
		redis.call('ZREMRANGEBYRANK', 'zset', 1, 1)
		redis.pcall('INCR', 'hash')
		return 1`, nil, "\x00\r\n\xff").Err())
	if c.Eval(ctx, `redis.call('SET', 'failed', 1) error('after a write')`, nil).Err() == nil {
		t.Fatal("the script did not fail")
	}
	tx := c.TxPipeline()
	tx.Incr(ctx, "tx")
	last := tx.Incr(ctx, "tx")
	if _, err := tx.Exec(ctx); err != nil || last.Val() != 2 {
		t.Fatalf("MULTI gave %d, %v", last.Val(), err)
	}

	want := dump(c)
	for _, source := range []string{"changes", "snapshot"} {
		testenv.Check(t, e.Close())
		e = start(t, dir)
		if got := dump(e.Client()); got != want {
			t.Fatalf("from the %s:\n got %s\nwant %s", source, got, want)
		}
	}
}

func TestFolderStaysBounded(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	client := start(t, dir).Client()
	for range 40 {
		testenv.Check(t, client.Set(t.Context(), "k", strings.Repeat("x", minGrowth/10), 0).Err())
	}
	if size := len(readFile(t, filepath.Join(dir, journalFile))); size > 2*minGrowth {
		t.Fatalf("the journal has grown to %d bytes", size)
	}
}

func TestFailedWriteIsNotAcknowledgedAndHeals(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	e := start(t, dir)
	testenv.Check(t, e.journal.file.Close())
	if err := e.Client().Set(ctx, "a", 1, 0).Err(); err == nil || !strings.Contains(err.Error(), "cannot save") {
		t.Fatalf("got %v", err)
	}
	testenv.Check(t, e.Client().Set(ctx, "b", 2, 0).Err())
	testenv.Check(t, e.Close())
	if got := start(t, dir).Client().Get(ctx, "b").Val(); got != "2" {
		t.Fatalf("got %q after a restart", got)
	}
}

// twoScripts returns a journal with one script in its snapshot and one after it, and where that one begins.
func twoScripts(t *testing.T) (data []byte, snapshotEnd int) {
	dir := t.TempDir()
	for range 2 {
		e := start(t, dir)
		snapshotEnd = len(readFile(t, filepath.Join(dir, journalFile)))
		testenv.Check(t, count.Run(t.Context(), e.Client(), nil, "x").Err())
		testenv.Check(t, e.Close())
	}
	return readFile(t, filepath.Join(dir, journalFile)), snapshotEnd
}

func replay(t *testing.T, path string, data []byte) (commands int, err error) {
	testenv.Check(t, os.WriteFile(path, data, 0o600))
	err = readJournal(path, func(command) { commands++ })
	return commands, err
}

func TestTornChangeIsDroppedWholeButATornSnapshotIsRefused(t *testing.T) {
	t.Parallel()
	data, snapshotEnd := twoScripts(t)
	path := filepath.Join(t.TempDir(), journalFile)
	for cut := range len(data) {
		for _, zeros := range []int{0, 4096} {
			commands, err := replay(t, path, slices.Concat(data[:cut], make([]byte, zeros)))
			if cut < snapshotEnd && err == nil || cut >= snapshotEnd && (err != nil || commands != 5) {
				t.Fatalf("cut at %d (snapshot ends at %d): %d commands, %v", cut, snapshotEnd, commands, err)
			}
		}
	}
}

func TestAnyDamagedByteIsRefused(t *testing.T) {
	t.Parallel()
	data, _ := twoScripts(t)
	path := filepath.Join(t.TempDir(), journalFile)
	for i := range data {
		damaged := bytes.Clone(data)
		damaged[i] ^= 0x10
		if _, err := replay(t, path, damaged); err == nil {
			t.Fatalf("damage at byte %d went unnoticed", i)
		}
	}
}

func TestRefusedJournalIsExplainedAndLeftAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, journalFile)
	for text, want := range map[string]string{
		"dear diary\n":         "not a Lockstep journal",
		"lockstep journal 2\n": `has format "2"`,
		"lockstep journal 1\n" + strings.Repeat("?", 40): "damaged at byte 19",
	} {
		testenv.Check(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := Start(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if string(readFile(t, path)) != text {
			t.Error("the journal was changed")
		}
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	testenv.Check(t, err)
	return data
}
