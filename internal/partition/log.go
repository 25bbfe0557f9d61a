// Package partition indexes an ordered log of record batches: which offsets each
// batch holds, and where in the journal it lies.
//
// Offsets are given out in order and never reused. New entries stay in memory
// until Save, so a batch that is consumed quickly never reaches Pebble; saved
// ones are read back a small window at a time. A Log belongs to its shard's lock.
package partition

import (
	"fmt"
	"iter"
	"slices"

	"github.com/ferrymq/ferry/internal/runs"
	"github.com/ferrymq/ferry/internal/state"
)

const (
	windowEntries = 64
	windowHorizon = 1 << 14 // offsets
)

// Log is the index of one partition.
type Log struct {
	space *state.Space
	id    uint64
	next  uint64

	tail []Entry // unsaved; those before head have been dropped
	head int
	// Two windows, because reading and acknowledging move through the log apart.
	windows [2][]Entry
}

// Open returns the log with that id, whose next offset its owner has kept.
func Open(space *state.Space, id, next uint64) Log { return Log{space: space, id: id, next: next} }

// Next returns the offset that the next record gets.
func (l *Log) Next() uint64 { return l.next }

// Append gives a batch of count records its offsets.
func (l *Log) Append(e Entry, count int) runs.Range {
	e.Range = runs.Of(l.next, uint64(count))
	l.next = e.End
	if len(l.tail) == cap(l.tail) && l.head >= len(l.tail)/2 {
		l.tail, l.head = slices.Delete(l.tail, 0, l.head), 0
	}
	l.tail = append(l.tail, e)
	l.space.Hold(e.Claim)
	l.space.Held++
	return e.Range
}

func search(entries []Entry, offset uint64) (int, bool) {
	i, end := 0, len(entries)
	for i < end {
		if mid := (i + end) / 2; entries[mid].End > offset {
			end = mid
		} else {
			i = mid + 1
		}
	}
	return i, i < len(entries) && entries[i].Start <= offset
}

// Find returns the entry that holds an offset, which must not have been dropped.
// The entry is valid until the next call on the log. If the index has lost it,
// Find stops the node and returns an entry of just that offset, with no extent.
func (l *Log) Find(offset uint64) *Entry {
	if i, ok := search(l.tail[l.head:], offset); ok {
		return &l.tail[l.head+i]
	}
	if i, ok := search(l.windows[0], offset); ok {
		return &l.windows[0][i]
	}
	l.windows[0], l.windows[1] = l.windows[1], l.windows[0]
	if i, ok := search(l.windows[0], offset); ok {
		return &l.windows[0][i]
	}
	err := l.loadWindow(offset)
	if _, ok := search(l.windows[0], offset); ok && err == nil {
		return &l.windows[0][0]
	}
	l.space.Fail(fmt.Errorf("index of log %d has no offset %d (read error: %w)", l.id, offset, err))
	return &Entry{Range: runs.Of(offset, 1), TTL: NoTTL}
}

// An entry's key ends in its last offset, so one seek finds it from any of its offsets.
func (l *Log) key(last uint64) []byte { return state.Key(l.id, last) }

func (l *Log) loadWindow(offset uint64) error {
	window := l.windows[0][:0]
	err := l.space.Scan(state.Pointers, l.key(offset), l.key(offset+windowHorizon), func(key, value []byte) error {
		if state.KeyID(key, 0) != l.id || len(window) == windowEntries {
			return state.ErrStop
		}
		e, err := decodeEntry(state.KeyID(key, 1), value)
		window = append(window, e)
		return err
	})
	l.windows[0] = window
	return err
}

// Parts splits r by entry, and yields each entry with its part of r.
func (l *Log) Parts(r runs.Range) iter.Seq2[*Entry, runs.Range] {
	return func(yield func(*Entry, runs.Range) bool) {
		for !r.Empty() {
			e := l.Find(r.Start)
			part := r.Clip(e.Range)
			r.Start = part.End
			if !yield(e, part) {
				return
			}
		}
	}
}

// Drop forgets an entry, which lets its payload be reclaimed.
func (l *Log) Drop(e *Entry) {
	l.space.Release(e.Claim)
	i, unsaved := search(l.tail[l.head:], e.Start)
	if !unsaved {
		l.space.Delete(state.Pointers, l.key(e.End-1))
		return
	}
	l.space.Held--
	copy(l.tail[l.head+1:], l.tail[l.head:l.head+i])
	l.head++
}

// Save writes the unsaved entries.
func (l *Log) Save() {
	var value []byte
	for i := range l.tail[l.head:] {
		e := &l.tail[l.head+i]
		value = e.appendTo(value[:0])
		l.space.Set(state.Pointers, l.key(e.End-1), value)
		l.space.Held--
	}
	l.tail, l.head = nil, 0
}

// Forget drops the cached windows.
func (l *Log) Forget() { l.windows = [2][]Entry{} }
