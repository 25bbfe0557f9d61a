package state

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Table is a family of keys within a shard. A stored key is the shard's id in
// two bytes, the table's letter, then the rest.
type Table byte

// Every table, so that no two packages can choose the same letter.
const (
	Progress   Table = 'a' // how far the shard, or the node, has come
	Usage      Table = 'g' // segment -> bytes that the shard points at
	Pointers   Table = 'p' // values that start with a claim; see Pointer
	Queues     Table = 'q' // queue id -> delivery state
	Mail       Table = 'o' // other shard -> outbox and inbox counters
	Settings   Table = 'C'
	Namespaces Table = 'N'
	Users      Table = 'U'
	Exchanges  Table = 'X'
	Declared   Table = 'Q' // queue id -> its declaration
	Bindings   Table = 'B'
)

const prefixSize = 3

var be = binary.BigEndian

func appendKey(b []byte, shard uint16, table Table, key []byte) []byte {
	return append(append(be.AppendUint16(b, shard), byte(table)), key...)
}

// Key encodes integers so that keys sort as they do.
func Key(ids ...uint64) []byte {
	key := make([]byte, 0, 16)
	for _, id := range ids {
		key = be.AppendUint64(key, id)
	}
	return key
}

// KeyID returns the i-th integer of a Key.
func KeyID(key []byte, i int) uint64 { return be.Uint64(key[8*i:]) }

// Space is one shard's keys. Reads see only what has been committed, and may run
// at any time. Everything else belongs to the goroutine that applies commands.
type Space struct {
	store *Store
	shard uint16
	batch *pebble.Batch
	key   []byte
	usage map[uint64]*usage

	// Held counts the writes that a state machine keeps in memory until it is
	// asked to save, so that short-lived ones never reach Pebble.
	Held int
}

// Space opens a shard's keys.
func (s *Store) Space(shard uint16) (*Space, error) {
	space := &Space{store: s, shard: shard, batch: s.db.NewBatch(), usage: map[uint64]*usage{}}
	return space, space.loadUsage()
}

// Set writes a key.
func (s *Space) Set(table Table, key, value []byte) {
	s.key = appendKey(s.key[:0], s.shard, table, key)
	_ = s.batch.Set(s.key, value, nil) // only an indexed batch can fail
}

// Delete removes a key.
func (s *Space) Delete(table Table, key []byte) {
	s.key = appendKey(s.key[:0], s.shard, table, key)
	_ = s.batch.Delete(s.key, nil) // as above
}

// Pending returns how many writes wait in memory.
func (s *Space) Pending() int { return s.Held + int(s.batch.Count()) }

// Commit makes the writes so far readable, all at once.
func (s *Space) Commit() error {
	s.saveUsage()
	err := errors.Join(s.batch.Commit(pebble.NoSync), s.batch.Close())
	s.batch = s.store.db.NewBatch()
	return err
}

// Fail stops the node, because the stored state is unreadable or impossible.
func (s *Space) Fail(err error) { s.store.fail(fmt.Errorf("shard %d: %w", s.shard, err)) }

// Get returns a copy of a key's value, or nil.
func (s *Space) Get(table Table, key []byte) ([]byte, error) {
	value, closer, err := s.store.db.Get(appendKey(nil, s.shard, table, key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, named(err)
	}
	value = append([]byte{}, value...)
	return value, closer.Close()
}

// ErrStop ends a Scan early, without error.
var ErrStop = errors.New("stop scanning")

// Scan visits a table's keys in order, starting at from. If horizon is not nil,
// the scan may end there once it has visited a key: looking further could mean
// stepping over any number of deleted keys. Neither slice outlives its visit.
func (s *Space) Scan(table Table, from, horizon []byte, visit func(key, value []byte) error) error {
	iter, err := s.store.db.NewIter(&pebble.IterOptions{
		LowerBound: appendKey(nil, s.shard, table, from),
		UpperBound: appendKey(nil, s.shard, table+1, nil),
	})
	if err != nil {
		return err
	}
	if horizon != nil {
		horizon = appendKey(nil, s.shard, table, horizon)
	}
	for more := iter.First(); more && err == nil; {
		if err = visit(iter.Key()[prefixSize:], iter.Value()); err == nil {
			more = iter.NextWithLimit(horizon) == pebble.IterValid
		}
	}
	if errors.Is(err, ErrStop) {
		err = nil
	}
	return errors.Join(err, named(iter.Close()))
}
