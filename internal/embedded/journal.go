package embedded

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"time"
)

const (
	journalMagic   = "lockstep journal "
	journalVersion = "1"

	// A journal is rewritten when its changes outgrow both its snapshot and
	// minGrowth, or would take long to replay: miniredis sorts a whole sorted
	// set for some writes, so size alone does not bound the time to start.
	minGrowth     = 4 << 20
	minReplayTime = 2 * time.Second
)

// A journal is one file: a line with the format version, the records of a
// snapshot, an empty record, and then one record for each change since.
type journal struct {
	path string
	file *os.File // nil after a failed write, which may have left half a record

	snapshotSize, changesSize int
	snapshotTime, changesTime time.Duration
}

// readJournal applies the commands of each whole record. A missing file is an
// empty journal, and a last change that was cut short was never acknowledged.
func readJournal(path string, apply func(command)) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// After a power cut, the unwritten end of a file can read as zeros.
	data = bytes.TrimRight(data, "\x00")
	header, rest, _ := bytes.Cut(data, []byte("\n"))
	if version, ok := bytes.CutPrefix(header, []byte(journalMagic)); !ok {
		return fmt.Errorf("%s is not a Lockstep journal", path)
	} else if string(version) != journalVersion {
		return fmt.Errorf("%s has format %.16q, but this version of Lockstep reads format %q", path, version, journalVersion)
	}

	for inSnapshot := true; ; {
		commands, size, err := decodeRecord(rest)
		if errors.Is(err, errCutShort) && !inSnapshot {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s is damaged at byte %d (%w): restore it from a backup, or delete it to start empty",
				path, len(data)-len(rest), err)
		}
		for _, c := range commands {
			apply(c)
		}
		inSnapshot = inSnapshot && len(commands) > 0
		rest = rest[size:]
	}
}

// append saves one change, which took the given time to run.
func (j *journal) append(change []command, took time.Duration) error {
	n, err := j.file.Write(encodeRecord(change...))
	if err == nil {
		err = j.file.Sync()
	}
	if err != nil {
		return errors.Join(err, j.close())
	}
	j.changesSize += n
	j.changesTime += took
	return nil
}

func (j *journal) needsRewrite() bool {
	return j.file == nil ||
		j.changesSize > max(minGrowth, j.snapshotSize) ||
		j.changesTime > max(minReplayTime, 10*j.snapshotTime)
}

// rewrite replaces the file with a snapshot. A crash leaves the old file or the new one.
func (j *journal) rewrite(snapshot iter.Seq[command]) error {
	start, size := time.Now(), 0
	if err := j.close(); err != nil {
		return err
	}
	err := replaceFile(j.path, func(w *bufio.Writer) {
		w.WriteString(journalMagic + journalVersion + "\n")
		for c := range snapshot {
			n, _ := w.Write(encodeRecord(c))
			size += n
		}
		w.Write(encodeRecord())
	})
	if err != nil {
		return err
	}
	file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	*j = journal{path: j.path, file: file, snapshotSize: size, snapshotTime: time.Since(start)}
	return nil
}

func (j *journal) close() error {
	file := j.file
	if j.file = nil; file == nil {
		return nil
	}
	return file.Close()
}

// replaceFile atomically and durably gives path new contents that only its
// owner can read. The writer keeps its first error, so fill need not check.
func replaceFile(path string, fill func(*bufio.Writer)) error {
	draft := path + ".new"
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 64<<10)
	fill(w)
	if err := errors.Join(w.Flush(), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
