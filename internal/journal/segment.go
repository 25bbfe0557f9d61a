package journal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferrymq/ferry/internal/datadir"
)

// A segment's header, little-endian: the magic, then its id, salt and allocated
// size in eight bytes each, then a CRC32C of those. It is durable before the
// file gets its name, so a segment with a bad header is corrupt, never just new.
//
// Its last four bytes are zero until the log moves on to the next segment. They
// are all that shows the loss of the newest file, of which nothing later can tell.
const (
	segmentMagic      = "FERRYLOG"
	segmentHeaderSize = 40
	followedAt        = 36
	followedMark      = "NEXT"
	segmentSuffix     = ".log"
	newSegmentName    = "segment.tmp"
)

// maxSpares bounds the dead segments kept for reuse. Overwriting a file spares
// each sync the file system's own bookkeeping, which is most of its cost.
const maxSpares = 4

type segment struct {
	id      uint64
	path    string
	file    vfs.File
	readers sync.WaitGroup
	// appendedTo is where the frames end, or zero if this run will add none.
	appendedTo atomic.Int64

	// Known only for segments that were appended to or replayed.
	salt     uint64
	size     int64
	filled   int64 // blocks below this have been written before
	followed bool  // when it was opened
}

func (j *Journal) path(id uint64) string {
	return j.opts.FS.PathJoin(j.opts.Dir, fmt.Sprintf("%012d%s", id, segmentSuffix))
}

func (s *segment) writeHeader() error {
	b := le.AppendUint64([]byte(segmentMagic), s.id)
	b = le.AppendUint64(le.AppendUint64(b, s.salt), uint64(s.size))
	b = le.AppendUint32(b, crc32.Checksum(b, castagnoli))
	_, err := s.file.WriteAt(le.AppendUint32(b, 0), 0)
	return err
}

func (s *segment) markFollowed() error {
	_, err := s.file.WriteAt([]byte(followedMark), followedAt)
	return err
}

func (s *segment) sync() error { return datadir.SyncError(s.path, s.file.SyncData()) }

func (s *segment) readHeader() error {
	b := make([]byte, segmentHeaderSize)
	if _, err := s.file.ReadAt(b, 0); err != nil {
		return fmt.Errorf("segment header: %w", err)
	}
	if string(b[:8]) != segmentMagic || le.Uint64(b[8:]) != s.id || le.Uint32(b[32:]) != crc32.Checksum(b[:32], castagnoli) {
		return errors.New("bad segment header")
	}
	s.salt, s.size, s.followed = le.Uint64(b[16:]), int64(le.Uint64(b[24:])), string(b[followedAt:]) == followedMark
	info, err := s.file.Stat()
	if err == nil && info.Size() < s.size {
		err = fmt.Errorf("the file was cut from %d to %d bytes", s.size, info.Size())
	}
	return err
}

// While frames are small, zeros are written ahead of them: syncing a block that
// was written before takes half the time. Large frames would not repay it.
const smallFrame = 16 << 10

var zeros [256 << 10]byte

func (s *segment) fillAhead(end, frameSize int64) error {
	if end <= s.filled || end >= s.size || frameSize > smallFrame {
		return nil
	}
	s.filled = min(end+int64(len(zeros)), s.size)
	_, err := s.file.WriteAt(zeros[:s.filled-end], end)
	return err
}

type prepared struct {
	*segment
	err error
}

// prepareNext readies the next segment in the background, unless that has begun.
func (j *Journal) prepareNext() {
	if j.next != nil {
		return
	}
	next, id := make(chan prepared, 1), j.active.id+1
	j.next = next
	go func() {
		s, err := j.prepare(id)
		if err != nil && !datadir.IsFull(err) {
			j.unprepared.Store(&err)
		}
		next <- prepared{s, err}
	}()
}

func (j *Journal) prepare(id uint64) (*segment, error) {
	s, err := j.takeSpare(), error(nil)
	if s == nil {
		// A nearly full disk may still have room for a small one.
		if s, err = j.create(j.opts.SegmentSize); datadir.IsFull(err) {
			s, err = j.create(j.opts.SegmentSize / 16)
		}
		if err != nil {
			return nil, fmt.Errorf("create journal segment: %w", err)
		}
	}
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // never fails
	from := s.path
	s.id, s.path, s.salt = id, j.path(id), le.Uint64(salt[:])
	if err = s.writeHeader(); err == nil {
		err = datadir.SyncError(from, s.file.Sync())
	}
	if err == nil {
		err = datadir.Rename(j.opts.FS, from, s.path)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("prepare %s: %w", s.path, err), s.file.Close())
	}
	return s, nil
}

func (j *Journal) create(size int) (*segment, error) {
	s := &segment{path: j.opts.FS.PathJoin(j.opts.Dir, newSegmentName), size: int64(size)}
	var err error
	if s.file, err = j.opts.FS.Create(s.path, vfs.WriteCategoryUnspecified); err != nil {
		return nil, err
	}
	if err := datadir.Allocate(s.file, s.size); err != nil {
		return nil, errors.Join(err, j.unlink(s))
	}
	return s, nil
}

func (j *Journal) takeSpare() *segment {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.spares) == 0 {
		return nil
	}
	s := j.spares[len(j.spares)-1]
	j.spares = j.spares[:len(j.spares)-1]
	return s
}

// Remove gives up a segment that nothing points into and no replay will read.
func (j *Journal) Remove(id uint64) error {
	j.mu.Lock()
	s := j.segments[id]
	delete(j.segments, id)
	j.mu.Unlock()
	s.readers.Wait()
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	j.mu.Lock()
	keep := len(j.spares) < maxSpares && info.Size() == int64(j.opts.SegmentSize)
	if keep {
		j.spares = append(j.spares, &segment{path: s.path, file: s.file, size: info.Size(), filled: info.Size()})
	}
	j.mu.Unlock()
	if keep {
		return nil
	}
	return j.unlink(s)
}

// DropSpares returns the segments kept for reuse to the file system.
func (j *Journal) DropSpares() (err error) {
	for s := j.takeSpare(); s != nil; s = j.takeSpare() {
		err = errors.Join(err, j.unlink(s))
	}
	return err
}

func (j *Journal) unlink(s *segment) error {
	return errors.Join(s.file.Close(), j.opts.FS.Remove(s.path))
}
