package partition

import (
	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/runs"
	"github.com/ferrymq/ferry/internal/state"
)

// NoTTL is the time to live of messages that have none.
const NoTTL = -1

// Entry describes one batch well enough to expire it and count it unread.
type Entry struct {
	runs.Range
	state.Claim
	Stamp int64 // steady milliseconds at publication
	TTL   int64 // milliseconds, shared by all of its messages
	Bytes uint64
	// Totals, where exact sizes matter and differ, has the running sum of the bodies.
	Totals []uint32
}

// Weigh returns the body bytes of some of the entry's messages. Without Totals
// it gives each an even share, such that the parts add up to the whole.
func (e *Entry) Weigh(part runs.Range) uint64 {
	if part == e.Range {
		return e.Bytes
	}
	return e.bytesBefore(part.End) - e.bytesBefore(part.Start)
}

func (e *Entry) bytesBefore(offset uint64) uint64 {
	if n := offset - e.Start; e.Totals == nil || n == 0 {
		return e.Bytes * n / e.Len()
	}
	return uint64(e.Totals[offset-e.Start-1])
}

func (e *Entry) appendTo(b []byte) []byte {
	b = codec.AppendUints(state.AppendClaim(b, e.Claim), e.Len(), uint64(e.Stamp), uint64(e.TTL-NoTTL), e.Bytes)
	for _, total := range e.Totals {
		b = codec.AppendUints(b, uint64(total))
	}
	return b
}

func decodeEntry(last uint64, value []byte) (e Entry, err error) {
	r := codec.Reader{Rest: value}
	e.Claim = state.ReadClaim(&r)
	e.Range = runs.Range{Start: last + 1 - r.Uint(), End: last + 1}
	e.Stamp, e.TTL, e.Bytes = int64(r.Uint()), int64(r.Uint())+NoTTL, r.Uint()
	for r.More() {
		e.Totals = append(e.Totals, uint32(r.Uint()))
	}
	return e, r.Err
}
