// Package journal is a node's one append-only log: the Raft log of every shard
// and the only copy of every payload.
//
// The log is a sequence of numbered frames in preallocated segment files. A
// frame is durable once Sync returns. Each frame names the last one that was
// durable when it was written, which lets recovery tell a torn tail from
// corruption. A segment is synced before the next is begun.
//
// One goroutine appends and syncs. Any goroutine may read and remove.
package journal

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Extent is a run of bytes in the journal. It has meaning only on this node.
type Extent struct {
	Segment      uint64
	Offset, Size uint32
}

// Slice returns the part of e that starts at from.
func (e Extent) Slice(from, size int) Extent {
	return Extent{e.Segment, e.Offset + uint32(from), uint32(size)}
}

// Contains reports whether all of part lies in e.
func (e Extent) Contains(part Extent) bool {
	return part.Segment == e.Segment && part.Offset >= e.Offset && part.Offset+part.Size <= e.Offset+e.Size
}

// Position is where a frame starts, and its number.
type Position struct {
	Segment uint64
	Offset  uint32
	Frame   uint64
}

// FrameAt returns the position of the frame with that body and number.
func FrameAt(body Extent, number uint64) Position {
	return Position{body.Segment, body.Offset - frameHeaderSize, number}
}

// Options configures a journal.
type Options struct {
	FS          vfs.FS
	Dir         string
	SegmentSize int
	Log         *slog.Logger
}

// ErrGone reports a read from a segment that was removed. Whatever was still
// live in it has a new extent.
var ErrGone = errors.New("journal segment was reclaimed")

// Journal is an open log.
type Journal struct {
	opts Options

	// The appender's own.
	active   *segment
	end      Position
	synced   uint64 // the last durable frame
	syncing  uint64 // the frame that a sync in the background will make durable, or zero
	syncDone chan error
	broken   error         // the sync that failed
	next     chan prepared // the coming segment, once asked for

	// Why the coming segment failed, so that the log stops now and not when it needs it.
	unprepared atomic.Pointer[error]

	mu       sync.RWMutex
	segments map[uint64]*segment
	spares   []*segment
}

// End returns where the next frame goes.
func (j *Journal) End() Position { return j.end }

// Append writes a frame and returns the extent of its body. After an error for
// which datadir.IsFull holds, the same frame may be appended again.
func (j *Journal) Append(f *Frame) (Extent, error) {
	size := framedSize(f.size)
	if j.end.Offset > segmentHeaderSize && int64(j.end.Offset)+size > j.active.size {
		if err := j.roll(); err != nil {
			return Extent{}, err
		}
	}
	if err := f.writeTo(j.active, j.end, j.synced); err != nil {
		return Extent{}, fmt.Errorf("write %s: %w", j.active.path, err)
	}
	at := int64(j.end.Offset) + frameHeaderSize + int64(f.size)
	if err := j.active.fillAhead(at, size); err != nil {
		return Extent{}, err
	}
	body := Extent{j.end.Segment, j.end.Offset + frameHeaderSize, uint32(f.size)}
	j.end.Offset += uint32(size)
	j.end.Frame++
	j.active.appendedTo.Store(at)
	if at > j.active.size/2 {
		j.prepareNext()
	}
	return body, nil
}

func (j *Journal) roll() error {
	if err := j.Sync(); err != nil {
		return err
	}
	j.prepareNext()
	next := <-j.next
	if next.err != nil {
		j.next = nil
		return next.err
	}
	err := j.active.markFollowed()
	if err == nil {
		j.broken = j.active.sync()
	}
	if err = cmp.Or(err, j.broken); err != nil {
		j.next <- next
		return err
	}
	j.next = nil
	j.mu.Lock()
	j.segments[next.id] = next.segment
	j.mu.Unlock()
	j.active = next.segment
	j.end.Segment, j.end.Offset = next.id, segmentHeaderSize
	return nil
}

// Read fills buf, which has the extent's size.
func (j *Journal) Read(e Extent, buf []byte) error {
	_, err := j.ReadAhead(e, buf)
	return err
}

// ReadAhead reads an extent and whatever follows it that fits in buf and will never
// change. It returns the extent that it has read.
func (j *Journal) ReadAhead(e Extent, buf []byte) (Extent, error) {
	j.mu.RLock()
	s := j.segments[e.Segment]
	if s != nil {
		s.readers.Add(1)
		defer s.readers.Done()
	}
	j.mu.RUnlock()
	if s == nil {
		return Extent{}, ErrGone
	}
	if end := s.appendedTo.Load(); end != 0 {
		buf = buf[:max(int64(e.Size), min(int64(len(buf)), end-int64(e.Offset)))]
	}
	n, err := s.file.ReadAt(buf, int64(e.Offset))
	if n < int(e.Size) {
		return Extent{}, j.Damaged(e, err)
	}
	return e.Slice(0, n), nil
}

// Damaged returns the error for bad bytes at e, which names file and position.
func (j *Journal) Damaged(e Extent, cause error) error {
	return fmt.Errorf("journal is corrupt: %s at byte %d: %w", j.path(e.Segment), e.Offset, cause)
}

// Segments returns the ids of the segments in use, in order.
func (j *Journal) Segments() []uint64 {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return slices.Sorted(maps.Keys(j.segments))
}

// Size returns the size of a segment's file.
func (j *Journal) Size(id uint64) (int64, error) {
	j.mu.RLock()
	defer j.mu.RUnlock()
	s := j.segments[id]
	if s == nil {
		return 0, ErrGone
	}
	info, err := s.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Close closes the files without syncing.
func (j *Journal) Close() error {
	if j.syncing != 0 {
		_ = j.FinishSync(<-j.syncDone) // nothing will be acknowledged on its strength
	}
	all := slices.Collect(maps.Values(j.segments))
	if j.next != nil {
		if next := <-j.next; next.err == nil {
			all = append(all, next.segment)
		}
	}
	err := j.DropSpares()
	for _, s := range all {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
