package delivery

import (
	"errors"
	"fmt"

	pool "github.com/libp2p/go-buffer-pool"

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

// Reader reads the messages of spans. It keeps the last batch, which the next
// span is likely to continue. The zero Reader is ready for use.
type Reader struct {
	batch   journal.Extent
	data    record.Batch // in buf, or borrowed
	buf     []byte
	lender  *Publication
	records record.Cursor
	index   int // of the next record
	journal *journal.Journal
}

// Open positions the reader at a span's first message. It returns ErrClosed if
// the messages have gone with their queue.
func (r *Reader) Open(span *Span) error {
	if err := span.gate.wait(); err != nil {
		return err
	}
	if span.batch != r.batch {
		if err := r.load(span); err != nil {
			r.batch = journal.Extent{}
			return err
		}
	} else if span.skip < r.index {
		r.rewind()
	}
	r.records.Skip(span.skip - r.index)
	r.index = span.skip
	return nil
}

func (r *Reader) rewind() { r.records, r.index = r.data.Records(), 0 }

func (r *Reader) load(span *Span) error {
	r.giveBack()
	r.journal, r.batch = span.queue.machine.shard.Node().Journal(), span.batch
	if r.data, r.lender = span.queue.machine.recent.borrow(r.batch); r.lender != nil {
		r.rewind()
		return nil
	}
	if size := int(r.batch.Size); size <= cap(r.buf) {
		r.buf = r.buf[:size]
	} else {
		pool.Put(r.buf)
		r.buf = pool.Get(size)
	}
	err := r.journal.Read(r.batch, r.buf)
	for errors.Is(err, journal.ErrGone) {
		moved, open := span.queue.locate(span.Start)
		if !open {
			return ErrClosed
		} else if moved == r.batch {
			return fmt.Errorf("queue %d points at reclaimed space: %w", span.queue.ID, err)
		}
		r.batch = moved
		err = r.journal.Read(r.batch, r.buf)
	}
	if err != nil {
		return err
	}
	if err := record.Check(r.buf); err != nil {
		return r.journal.Damaged(r.batch, err)
	}
	r.data = r.buf
	r.rewind()
	return nil
}

func (r *Reader) giveBack() {
	if r.lender != nil {
		r.lender.Release()
		*r = Reader{buf: r.buf}
	}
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
		return r.journal.Damaged(r.batch, err)
	}
	return nil
}

// Idle lets go of a borrowed batch, and of a buffer that a large message left behind.
func (r *Reader) Idle() {
	if r.giveBack(); cap(r.buf) > keepBytes {
		*r = Reader{buf: keepIfSmall(r.buf)}
	}
}
