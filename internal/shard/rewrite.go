package shard

import (
	"github.com/ferrymq/ferry/internal/journal"
	"github.com/ferrymq/ferry/internal/state"
)

const (
	// A rewrite step holds up the loop for one write and sync of this much.
	stepBytes    = 1 << 20
	stepPointers = 1024
	// scanCost is how many bytes a rewrite must free for each pointer that it
	// scans, so that a large index is not scanned again for every small gain.
	scanCost = 64
)

// victims returns the segments worth rewriting: those that have been mostly dead
// for long enough that no consumer seems about to finish them off.
func (k *keeper) victims() map[uint64]bool {
	since, victims := map[uint64]int{}, map[uint64]bool{}
	var gain, pointers int64
	for id, use := range k.live {
		pointers += use.Pointers
		if id >= k.replay.Segment || use.Bytes > int64(k.opts.SegmentSize/3) {
			continue
		}
		// A low disk gets small segments, which would look mostly dead however full they were.
		size, err := k.journal.Size(id)
		if err != nil || use.Bytes > size/3 {
			continue
		}
		first, known := k.sparseSince[id]
		if !known {
			first = k.ticks
		}
		if since[id] = first; k.low || k.ticks-first >= rewriteTicks {
			victims[id] = true
			gain += size - use.Bytes
		}
	}
	if k.sparseSince = since; gain < pointers*scanCost && !k.low {
		return nil
	}
	return victims
}

// rewrite copies what is live in the victims to the end of the journal, grouped
// by partition. The next checkpoint then finds them dead.
func (k *keeper) rewrite(victims map[uint64]bool) error {
	for _, s := range k.shards {
		var step []state.Pointer
		size := 0
		err := s.Space.PointersInto(victims, func(p state.Pointer) (err error) {
			step = append(step, p)
			if size += int(p.Extent.Size); size >= stepBytes || len(step) == stepPointers {
				err = k.move(s, step)
				step, size = nil, 0
			}
			return err
		})
		if err == nil && len(step) > 0 {
			err = k.move(s, step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// move copies payloads, syncs the copies, and only then points at them.
func (k *keeper) move(s *Shard, pointers []state.Pointer) error {
	var frame journal.Frame
	frame.Reset()
	offsets := make([]int, len(pointers))
	for i, p := range pointers {
		payload := make([]byte, p.Extent.Size)
		if err := k.journal.Read(p.Extent, payload); err != nil {
			return err
		}
		frame.AddUints(itemPayload)
		offsets[i] = frame.AddBytes(payload)
	}
	return k.onLoop(func() error {
		body, err := k.journal.Append(&frame)
		if err != nil {
			return err
		}
		if err := k.journal.Sync(); err != nil {
			return err
		}
		s.Lock()
		defer s.Unlock()
		if err := s.saveLocked(); err != nil {
			return err
		}
		for i, p := range pointers {
			if err := s.Space.Repoint(p, body.Slice(offsets[i], int(p.Extent.Size))); err != nil {
				return err
			}
		}
		s.machine.Moved()
		s.unsaved = true
		return s.saveLocked()
	})
}
