package journal

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferrymq/ferry/internal/datadir"
)

// Beginning is the position of a new journal's first frame.
var Beginning = Position{Segment: 1, Offset: segmentHeaderSize, Frame: 1}

// Open finds the journal's files. Recover must follow before any append.
func Open(opts Options) (*Journal, error) {
	j := &Journal{opts: opts, segments: map[uint64]*segment{}, syncDone: make(chan error, 1)}
	names, err := opts.FS.List(opts.Dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		digits, isSegment := strings.CutSuffix(name, segmentSuffix)
		id, err := strconv.ParseUint(digits, 10, 64)
		if !isSegment || err != nil {
			continue
		}
		s := &segment{id: id, path: j.path(id)}
		if s.file, err = opts.FS.OpenReadWrite(s.path, vfs.WriteCategoryUnspecified); err != nil {
			return nil, errors.Join(err, j.Close())
		}
		j.segments[id] = s
	}
	return j, nil
}

// Recover passes each frame's body to replay, which may keep it, starting at
// from. It then cuts any torn tail. The caller vouches that frames up to number
// durable were once synced; damage to those, or to any frame that a later one
// calls durable, is corruption.
func (j *Journal) Recover(from Position, durable uint64, replay func(at Position, body []byte, extent Extent) error) error {
	if len(j.segments) == 0 && from == Beginning && durable == 0 {
		first, err := j.prepare(from.Segment)
		if err != nil {
			return err
		}
		j.segments[first.id], j.active, j.end = first, first, from
		return nil
	}
	tail, err := j.openTail(from.Segment)
	if err != nil {
		return err
	}
	for j.end = from; ; {
		body, err := tail[0].readFrame(j.end)
		if body == nil && err == nil && len(tail) > 1 {
			start := Position{tail[1].id, segmentHeaderSize, j.end.Frame}
			if body, err = tail[1].readFrame(start); body != nil {
				tail, j.end = tail[1:], start
			}
		}
		if err != nil {
			return err
		} else if body == nil {
			break
		}
		extent := Extent{j.end.Segment, j.end.Offset + frameHeaderSize, uint32(len(body))}
		if err := replay(j.end, body, extent); err != nil {
			return j.Damaged(extent, err)
		}
		j.end.Offset += uint32(framedSize(len(body)))
		j.end.Frame++
	}
	return j.cut(tail, durable)
}

// openTail returns the segments from first on, which must all be there. It syncs
// them: after a kill, frames may be readable that a power cut would still lose.
func (j *Journal) openTail(first uint64) (tail []*segment, err error) {
	last := first
	for id := range j.segments {
		last = max(last, id)
	}
	for id := first; id <= last; id++ {
		s := j.segments[id]
		if s == nil {
			return nil, j.Damaged(Extent{Segment: id}, errors.New("the file is missing"))
		}
		if err := s.readHeader(); err != nil {
			return nil, j.Damaged(Extent{Segment: id}, err)
		}
		if err := s.sync(); err != nil {
			return nil, err
		}
		if s.followed {
			last = max(last, id+1)
		}
		tail = append(tail, s)
	}
	return tail, datadir.SyncDir(j.opts.FS, j.opts.Dir)
}

// readFrame returns the body of the frame at p, or nil if that frame is not there whole.
func (s *segment) readFrame(p Position) ([]byte, error) {
	raw, err := s.readUpTo(make([]byte, frameHeaderSize), int64(p.Offset))
	h, ok := parseFrameHeader(raw, s.salt, p.Offset)
	if err != nil || !ok || h.number != p.Frame {
		return nil, err
	}
	body, err := s.readUpTo(make([]byte, h.size), int64(p.Offset)+frameHeaderSize)
	if err != nil || len(body) != int(h.size) || crc32.Checksum(body, castagnoli) != h.sum {
		return nil, err
	}
	return body, nil
}

// readUpTo reads as much of buf as the file holds.
func (s *segment) readUpTo(buf []byte, at int64) ([]byte, error) {
	n, err := s.file.ReadAt(buf, at)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read %s at byte %d: %w", s.path, at, err)
	}
	return buf[:n], nil
}

// cut ends the log at j.end, which lies in tail[0].
func (j *Journal) cut(tail []*segment, durable uint64) error {
	torn := make([]Extent, len(tail))
	for i, s := range tail {
		from := uint32(segmentHeaderSize)
		if i == 0 {
			from = j.end.Offset
		}
		var vouched uint64
		var err error
		if torn[i], vouched, err = s.strayFrames(from); err != nil {
			return err
		}
		durable = max(durable, vouched)
		if i > 0 && s.followed {
			durable = max(durable, j.end.Frame) // the log never leaves a segment without a synced frame
		}
	}
	if durable >= j.end.Frame {
		return j.Damaged(Extent{Segment: j.end.Segment, Offset: j.end.Offset},
			fmt.Errorf("frame %d was synced and is now unreadable", j.end.Frame))
	}
	for i, s := range tail {
		if err := j.setAside(s, torn[i]); err != nil {
			return err
		}
	}
	j.active, j.synced = tail[0], j.end.Frame-1
	j.active.appendedTo.Store(int64(j.end.Offset))
	if len(tail) > 1 {
		j.next = make(chan prepared, 1)
		j.next <- prepared{segment: tail[1]}
	}
	for i, s := range tail[1:] {
		delete(j.segments, s.id)
		if i > 0 {
			if err := j.unlink(s); err != nil {
				return err
			}
		}
	}
	return nil
}

// strayFrames searches the rest of a segment for frame headers. It returns the
// extent up to the end of the last such frame, and the last frame they call durable.
func (s *segment) strayFrames(from uint32) (stray Extent, durable uint64, err error) {
	const stride = 256 << 10
	stray = Extent{Segment: s.id, Offset: from}
	buf := make([]byte, stride+frameHeaderSize)
	for at := from; ; at += stride {
		chunk, err := s.readUpTo(buf, int64(at))
		if err != nil || len(chunk) < frameHeaderSize {
			return stray, durable, err
		}
		for i := 0; i < stride && i+frameHeaderSize <= len(chunk); i += alignment {
			if le.Uint32(chunk[i:]) != uint32(s.salt) {
				continue
			}
			if h, ok := parseFrameHeader(chunk[i:], s.salt, at+uint32(i)); ok {
				stray.Size = at + uint32(i) + frameHeaderSize + h.size - from
				durable = max(durable, h.synced)
			}
		}
	}
}

// setAside keeps a copy of a torn tail for inspection, and erases it so that no
// part of it can later be read as following the frames that replace it.
func (j *Journal) setAside(s *segment, torn Extent) error {
	if torn.Size == 0 {
		return nil
	}
	data, err := s.readUpTo(make([]byte, torn.Size), int64(torn.Offset))
	if err != nil {
		return err
	}
	saved := fmt.Sprintf("%s.%d.torn", s.path, torn.Offset)
	if err := datadir.WriteFile(j.opts.FS, saved, data); datadir.IsFull(err) {
		saved = "nowhere: the disk is full"
	} else if err != nil {
		return err
	}
	j.opts.Log.Warn("cut a torn write, never acknowledged, from the journal",
		"file", s.path, "at", torn.Offset, "bytes", len(data), "saved", saved)
	clear(data)
	if _, err := s.file.WriteAt(data, int64(torn.Offset)); err != nil {
		return err
	}
	return s.sync()
}
