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
	// One rewrite has its pointers in memory, and needs room for its copies.
	passPointers = 1 << 16
	passSegments = 16
)

// victims returns the segments worth rewriting: those that have been mostly dead
// for long enough that no consumer seems about to finish them off.
func (k *keeper) victims() map[uint64]bool {
	since, victims := map[uint64]int{}, map[uint64]bool{}
	var gain, pointers, chosen int64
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
		since[id] = first
		if !k.low && k.ticks-first < rewriteTicks {
			continue
		}
		gain += size - use.Bytes
		if chosen < passPointers && len(victims) < passSegments {
			victims[id], chosen = true, chosen+use.Pointers
		}
	}
	k.sparseSince = since
	if gain < pointers*scanCost && !k.low {
		return nil
	}
	return victims
}

// payload is a live extent, with all of a shard's pointers to it.
type payload struct {
	journal.Extent
	pointers []state.Pointer
}

// rewrite copies what is live in the victims to the end of the journal, grouped
// by partition. The next checkpoint then finds them dead.
func (k *keeper) rewrite(victims map[uint64]bool) error {
	for _, s := range k.shards {
		live, err := livePayloads(s.Space, victims)
		for err == nil && len(live) > 0 {
			n := 0
			for size, pointers := 0, 0; n < len(live) && size < stepBytes && pointers < stepPointers; n++ {
				size, pointers = size+int(live[n].Size), pointers+len(live[n].pointers)
			}
			err, live = k.move(s, live[:n]), live[n:]
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func livePayloads(space *state.Space, segments map[uint64]bool) (live []payload, err error) {
	index := map[journal.Extent]int{}
	err = space.PointersInto(segments, func(p state.Pointer) error {
		i, seen := index[p.Extent]
		if !seen {
			i, index[p.Extent] = len(live), len(live)
			live = append(live, payload{Extent: p.Extent})
		}
		live[i].pointers = append(live[i].pointers, p)
		return nil
	})
	return live, err
}

// move copies payloads, syncs the copies, and only then points at them.
func (k *keeper) move(s *Shard, payloads []payload) error {
	var frame journal.Frame
	frame.Reset()
	offsets := make([]int, len(payloads))
	for i, p := range payloads {
		data := make([]byte, p.Size)
		if err := k.journal.Read(p.Extent, data); err != nil {
			return err
		}
		frame.AddUints(itemPayload)
		offsets[i] = frame.AddBytes(data)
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
		for i, p := range payloads {
			to := state.Claim{Extent: body.Slice(offsets[i], int(p.Size)), Others: uint32(len(p.pointers) - 1)}
			for _, pointer := range p.pointers {
				if err := s.Space.Repoint(pointer, to); err != nil {
					return err
				}
			}
		}
		s.machine.Moved()
		s.unsaved = true
		return s.saveLocked()
	})
}
