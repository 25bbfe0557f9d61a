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
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ferrymq/ferry/internal/datadir"
)

// Store is the database.
type Store struct {
	db          *pebble.DB
	files       *files
	fail        func(error)
	compactions scheduler

	flushed <-chan struct{} // by the last Flush

	haltOnce sync.Once
	halted   chan struct{}
	cause    error
}

// Open opens the database in dir. The store reports to fail every error after
// which its contents cannot be trusted; the node must then stop. It deletes
// no file until Trust is called.
func Open(dir *datadir.Dir, log *slog.Logger, fail func(error)) (*Store, error) {
	path := dir.Join(datadir.StateDir)
	names, err := dir.FS.List(path)
	if err != nil {
		return nil, err
	}
	s := &Store{fail: fail, halted: make(chan struct{})}
	s.files = &files{FS: dir.FS, halt: s.halt}
	opts := &pebble.Options{
		FS: s.files,
		// Having lost the name of its manifest, Pebble would start afresh over the tables.
		ErrorIfNotExists:            slices.ContainsFunc(names, isTable),
		FormatMajorVersion:          pebble.FormatValueSeparation,
		DisableWAL:                  true,
		MemTableSize:                2 << 20,
		MemTableStopWritesThreshold: 6,
		CacheSize:                   8 << 20,
		L0CompactionThreshold:       16,
		LBaseMaxBytes:               8 << 20, // each flush spans many queues, so all of this level is rewritten often
		L0StopWritesThreshold:       1000,
		Logger:                      logger{log, s.halt},
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				if !datadir.IsFull(err) {
					fail(fmt.Errorf("state database: %w", err))
				}
				time.Sleep(retryDelay) // Pebble retries at once
			},
			DataCorruption: func(info pebble.DataCorruptionInfo) { fail(corrupt(&info)) },
		},
	}
	opts.Experimental.CompactionScheduler = &s.compactions
	opts.Experimental.DisableIngestAsFlushable = func() bool { return true }
	err = s.unlessHalted(func() (err error) {
		s.db, err = pebble.Open(path, opts)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open state database %s: %w", path, err)
	}
	s.files.patient.Store(true)
	return s, nil
}

func corrupt(info *pebble.DataCorruptionInfo) error {
	return fmt.Errorf("state database is corrupt: %s: %w", info.Path, info.Details)
}

// named adds the file's name to an error that reports corruption.
func named(err error) error {
	if err == nil {
		return nil
	} else if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return corrupt(info)
	}
	return err
}

// halt stops the node and the calling goroutine, which may hold Pebble's locks.
func (s *Store) halt(cause error) {
	s.fail(cause)
	s.haltOnce.Do(func() {
		s.cause = cause
		close(s.halted)
	})
	select {}
}

// unlessHalted makes a call that might never return once Pebble has halted.
func (s *Store) unlessHalted(call func() error) error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-s.halted:
		return s.cause
	}
}

// Trust says, once, that the state has been found to agree with the journal.
func (s *Store) Trust() error {
	s.compactions.Done() // the slot starts out taken
	return s.files.trust()
}

// Flush starts making everything committed durable, and closes the channel when
// it is. Wait for LastFlush first: on a full disk, flushes that pile up block Commit.
func (s *Store) Flush() (<-chan struct{}, error) {
	var flushed <-chan struct{}
	err := s.unlessHalted(func() (err error) {
		flushed, err = s.db.AsyncFlush()
		return err
	})
	if err != nil {
		return nil, err
	}
	s.flushed = flushed
	return flushed, nil
}

// LastFlush returns the channel of the last Flush, or nil.
func (s *Store) LastFlush() <-chan struct{} { return s.flushed }

// Close closes the database without flushing.
func (s *Store) Close() error {
	s.files.patient.Store(false)
	return s.unlessHalted(s.db.Close)
}

// Erase removes all of a shard's keys. Its Space must not be open.
func (s *Store) Erase(shard uint16) error {
	return s.db.DeleteRange(appendKey(nil, shard, 0, nil), appendKey(nil, shard, 0xff, nil), pebble.NoSync)
}

type logger struct {
	log  *slog.Logger
	halt func(error)
}

func (l logger) Infof(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) {
	l.log.Error("state database: " + fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would carry on as if it had succeeded.
func (l logger) Fatalf(format string, args ...any) {
	l.halt(errors.New("state database: " + fmt.Sprintf(format, args...)))
}
