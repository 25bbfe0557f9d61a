package delivery

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ferrymq/ferry/internal/journal"
	"github.com/ferrymq/ferry/internal/message"
	"github.com/ferrymq/ferry/internal/record"
	"github.com/ferrymq/ferry/internal/runs"
)

// Span is consecutive messages of one batch. It says where they are; a Reader
// fetches them, outside the shard's lock, so a cold disk delays no one else.
type Span struct {
	runs.Range
	Redelivered bool
	// Returns is how often the messages have been requeued, where that is counted.
	Returns uint32

	queue  *Queue
	batch  journal.Extent
	skip   int // records in the batch before the first
	weight int
	gate   *gate
}

// From returns the rest of the span, starting at a position in it.
func (s Span) From(position uint64) Span {
	s.skip += int(position - s.Start)
	s.Start = position
	return s
}

// readAhead is how much is read at once, while small batches are wanted in the
// order that they lie in.
const readAhead = 8 << 10

// Reader reads the messages of spans. It keeps the last batch, which the next
// span is likely to continue. The zero Reader is ready for use.
type Reader struct {
	journal  *journal.Journal
	at       journal.Extent
	batch    record.Batch // in buf, or under lease
	buf      []byte
	buffered journal.Extent // what buf holds
	lease    lease
	records  record.Cursor
	index    int // of the next record
}

// Open positions the reader at a span's first message. It returns ErrClosed if
// the messages have gone with their queue.
func (r *Reader) Open(span *Span) error {
	if err := span.gate.wait(); err != nil {
		return err
	}
	if r.batch == nil || span.batch != r.at {
		if err := r.load(span); err != nil {
			r.forget()
			return err
		}
		r.rewind()
	} else if span.skip < r.index {
		r.rewind()
	}
	r.records.Skip(span.skip - r.index)
	r.index = span.skip
	return nil
}

func (r *Reader) rewind() { r.records, r.index = r.batch.Records(), 0 }

func (r *Reader) load(span *Span) error {
	for at := span.batch; ; {
		err := r.fetch(span.queue.machine, at)
		if !errors.Is(err, journal.ErrGone) {
			return err
		}
		moved, open := span.queue.locate(span.Start)
		if !open {
			return ErrClosed
		} else if moved == at {
			return fmt.Errorf("queue %d points at reclaimed space: %w", span.queue.ID, err)
		}
		at = moved
	}
}

func (r *Reader) fetch(m *Machine, at journal.Extent) (err error) {
	r.forget()
	r.journal, r.at = m.shard.Node().Journal(), at
	r.batch, r.lease = m.cache.borrowRecent(at)
	if r.batch != nil {
		return nil
	}
	if at.Size > keepBytes {
		r.batch, r.lease, err = m.cache.borrowHuge(r.journal, at)
		return err
	}
	if !r.buffered.Contains(at) {
		size := int(at.Size)
		if near := r.buffered.Slice(0, int(r.buffered.Size)+readAhead/2); near.Contains(at) {
			size = max(size, readAhead)
		}
		r.buf = slices.Grow(r.buf[:0], size)[:size]
		if r.buffered, err = r.journal.ReadAhead(at, r.buf); err != nil {
			return err
		}
	}
	r.batch = r.buf[at.Offset-r.buffered.Offset:][:at.Size]
	return checkBatch(r.journal, at, r.batch)
}

func (r *Reader) forget() {
	if r.lease != nil {
		r.lease.Release()
	}
	*r = Reader{buf: r.buf, buffered: r.buffered}
}

// locate finds a message's batch anew, after a rewrite has moved it.
func (q *Queue) locate(position uint64) (batch journal.Extent, open bool) {
	q.machine.shard.Lock()
	defer q.machine.shard.Unlock()
	if !q.open.Overlaps(runs.Of(position, 1)) {
		return batch, false
	}
	return q.lane(position).log.Find(position).Extent, true
}

// Next reads the next message, which is valid until the next Open or Idle.
func (r *Reader) Next(m *message.Message) error {
	r.index++
	if err := m.Read(&r.records); err != nil {
		return r.journal.Damaged(r.at, err)
	}
	return nil
}

// Idle lets go of a batch that is shared with others.
func (r *Reader) Idle() {
	if r.lease != nil {
		r.forget()
	}
}
