// Package state keeps what the state machines know, in one Pebble database per node.
//
// Pebble's own log is off, because the journal replays whatever was not flushed.
// Each shard has a Space of keys. A Space's writes become readable together, at
// Commit, and durable at the Store's next Flush, so what a crash leaves is
// always a state that the shard once had.
package state

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ferrymq/ferry/internal/datadir"
)

// Store is the database.
type Store struct {
	db   *pebble.DB
	fail func(error)
}

// Open opens the database in dir. The store reports to fail every error after
// which its contents cannot be trusted; the node must then stop.
func Open(dir *datadir.Dir, log *slog.Logger, fail func(error)) (*Store, error) {
	opts := &pebble.Options{
		FS:                          dir.FS,
		FormatMajorVersion:          pebble.FormatValueSeparation,
		DisableWAL:                  true,
		MemTableSize:                2 << 20,
		MemTableStopWritesThreshold: 8,
		CacheSize:                   8 << 20,
		L0CompactionThreshold:       8,
		L0StopWritesThreshold:       1000,
		Logger:                      logger{log, fail},
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				if !datadir.IsFull(err) {
					fail(fmt.Errorf("state database: %w", err))
				}
				time.Sleep(20 * time.Millisecond) // Pebble retries at once
			},
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				fail(fmt.Errorf("state database is corrupt: %s: %w", info.Path, info.Details))
			},
		},
	}
	opts.Experimental.DisableIngestAsFlushable = func() bool { return true }
	db, err := pebble.Open(dir.Join(datadir.StateDir), opts)
	if err != nil {
		return nil, fmt.Errorf("open state database %s: %w", dir.Join(datadir.StateDir), err)
	}
	return &Store{db, fail}, nil
}

// Flush starts making everything committed durable, and closes the channel when it is.
func (s *Store) Flush() (<-chan struct{}, error) { return s.db.AsyncFlush() }

// Close closes the database without flushing.
func (s *Store) Close() error { return s.db.Close() }

// Erase removes all of a shard's keys. Its Space must not be open.
func (s *Store) Erase(shard uint16) error {
	return s.db.DeleteRange(appendKey(nil, shard, 0, nil), appendKey(nil, shard, 0xff, nil), pebble.NoSync)
}

type logger struct {
	log  *slog.Logger
	fail func(error)
}

func (l logger) Infof(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) {
	l.log.Error("state database: " + fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would carry on as if it had succeeded.
func (l logger) Fatalf(format string, args ...any) {
	l.fail(errors.New("state database: " + fmt.Sprintf(format, args...)))
	select {}
}
