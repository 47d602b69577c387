package txsync

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

var (
	// ErrFenced means that a later holder of a key has already committed. Nothing
	// was committed, and a new hold can try again.
	ErrFenced = errors.New("fenced off by a later holder")
	// ErrConflict means that a transaction waited too long for an earlier one, or
	// met a SQL deadlock or serialization failure. Nothing was committed, and it can be run again.
	ErrConflict = errors.New("conflict with another transaction")
	// ErrUnknown means that the server did not answer the commit, and may have carried it out.
	ErrUnknown = backend.ErrUnknown
	// ErrLateKey means that a key was taken inside a transaction whose snapshot is older than that key's grant.
	ErrLateKey = errors.New("above READ COMMITTED, keys must be taken before the transaction begins")

	errEnded     = errors.New("the transaction has ended")
	errAbandoned = errors.New("the function panicked or its goroutine exited")
)

func (db *database) waitError() error {
	return fmt.Errorf("%w: an earlier one is still open after %v", ErrConflict, db.config.FenceWait)
}

// classify marks the errors by which a database asks for a transaction to be run again.
// MySQL's and SQLite's are known by their text, since their types would link the drivers.
func (d *dialect) classify(err error) error {
	if err == nil || errors.Is(err, ErrConflict) || errors.Is(err, ErrUnknown) {
		return err
	}
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) && (coded.SQLState() == "40001" || coded.SQLState() == "40P01") ||
		d.conflict != "" && strings.Contains(fmt.Sprint(err), d.conflict) {
		return fmt.Errorf("%w: %w", ErrConflict, err)
	}
	return err
}
