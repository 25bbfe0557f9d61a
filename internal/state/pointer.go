package state

import (
	"slices"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/journal"
)

// Pointer is a key of the Pointers table, with the claim that its value starts with.
//
// Nothing else may point into the journal. That lets space be counted and
// rewritten here, without knowing what the payloads are.
type Pointer struct {
	Key []byte
	Claim
}

// Claim is one pointer's hold on an extent.
type Claim struct {
	journal.Extent
	// Others is how many more pointers shared the extent when this one was made.
	Others uint32
}

// AppendClaim starts the value of a pointer.
func AppendClaim(b []byte, c Claim) []byte {
	return codec.AppendUints(b, c.Segment, uint64(c.Offset), uint64(c.Size), uint64(c.Others))
}

// ReadClaim reads the start of a pointer's value.
func ReadClaim(r *codec.Reader) Claim {
	return Claim{journal.Extent{Segment: r.Uint(), Offset: uint32(r.Uint()), Size: uint32(r.Uint())}, uint32(r.Uint())}
}

// Use is what points into one segment. Pointers is exact. Bytes gives each pointer
// its share of an extent, so it is too low once some of the sharers have gone,
// until a rewrite shares the extent anew.
type Use struct{ Bytes, Pointers int64 }

type usage struct {
	Use
	dirty bool
}

// Hold counts a new pointer, which keeps its segment alive.
func (s *Space) Hold(c Claim) { s.count(c, 1) }

// Release undoes Hold.
func (s *Space) Release(c Claim) { s.count(c, -1) }

func (s *Space) count(c Claim, sign int64) {
	u := s.usage[c.Segment]
	if u == nil {
		u = &usage{}
		s.usage[c.Segment] = u
	}
	u.Bytes += sign * int64(c.Size/(c.Others+1))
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
		if c := ReadClaim(&r); segments[c.Segment] {
			return visit(Pointer{slices.Clone(key), c})
		}
		return r.Err
	})
}

// Repoint moves a pointer to a copy of its payload, unless it has changed or
// gone. The space must have had no other writes since its last Commit.
func (s *Space) Repoint(p Pointer, to Claim) error {
	value, err := s.Get(Pointers, p.Key)
	if r := (codec.Reader{Rest: value}); value != nil && ReadClaim(&r) == p.Claim {
		s.Set(Pointers, p.Key, append(AppendClaim(nil, to), r.Rest...))
		s.Release(p.Claim)
		s.Hold(to)
	}
	return err
}
