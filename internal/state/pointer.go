package state

import (
	"slices"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/journal"
)

// Pointer is a key of the Pointers table, with the extent that its value starts with.
//
// Nothing else may point into the journal. That lets space be counted and
// rewritten here, without knowing what the payloads are.
type Pointer struct {
	Key    []byte
	Extent journal.Extent
}

// AppendExtent starts the value of a pointer.
func AppendExtent(b []byte, e journal.Extent) []byte {
	return codec.AppendUints(b, e.Segment, uint64(e.Offset), uint64(e.Size))
}

// ReadExtent reads the start of a pointer's value.
func ReadExtent(r *codec.Reader) journal.Extent {
	return journal.Extent{Segment: r.Uint(), Offset: uint32(r.Uint()), Size: uint32(r.Uint())}
}

// Use is what points into one segment. An extent counts once for each pointer to it.
type Use struct{ Bytes, Pointers int64 }

type usage struct {
	Use
	dirty bool
}

// Hold counts a new pointer, which keeps its segment alive.
func (s *Space) Hold(e journal.Extent) { s.count(e, 1) }

// Release undoes Hold.
func (s *Space) Release(e journal.Extent) { s.count(e, -1) }

func (s *Space) count(e journal.Extent, sign int64) {
	u := s.usage[e.Segment]
	if u == nil {
		u = &usage{}
		s.usage[e.Segment] = u
	}
	u.Bytes += sign * int64(e.Size)
	u.Pointers += sign
	u.dirty = true
}

// AddUsage adds the shard's use of each segment to totals. Call it after Commit.
func (s *Space) AddUsage(totals map[uint64]Use) {
	for segment, u := range s.usage {
		total := totals[segment]
		totals[segment] = Use{total.Bytes + u.Bytes, total.Pointers + u.Pointers}
	}
}

func (s *Space) saveUsage() {
	for segment, u := range s.usage {
		if u.Pointers == 0 {
			s.Delete(Usage, Key(segment))
			delete(s.usage, segment)
		} else if u.dirty {
			s.Set(Usage, Key(segment), codec.AppendUints(nil, uint64(u.Bytes), uint64(u.Pointers)))
			u.dirty = false
		}
	}
}

func (s *Space) loadUsage() error {
	return s.Scan(Usage, nil, nil, func(key, value []byte) error {
		r := codec.Reader{Rest: value}
		s.usage[KeyID(key, 0)] = &usage{Use: Use{int64(r.Uint()), int64(r.Uint())}}
		return r.Err
	})
}

// PointersInto visits the committed pointers into the given segments, in key order.
func (s *Space) PointersInto(segments map[uint64]bool, visit func(Pointer) error) error {
	return s.Scan(Pointers, nil, nil, func(key, value []byte) error {
		r := codec.Reader{Rest: value}
		if e := ReadExtent(&r); segments[e.Segment] {
			return visit(Pointer{slices.Clone(key), e})
		}
		return r.Err
	})
}

// Repoint moves a pointer to a copy of its payload, unless it has changed or
// gone. The space must have had no other writes since its last Commit.
func (s *Space) Repoint(p Pointer, to journal.Extent) error {
	value, err := s.Get(Pointers, p.Key)
	if r := (codec.Reader{Rest: value}); value != nil && ReadExtent(&r) == p.Extent {
		s.Set(Pointers, p.Key, append(AppendExtent(nil, to), r.Rest...))
		s.Release(p.Extent)
		s.Hold(to)
	}
	return err
}
