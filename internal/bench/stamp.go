package bench

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"time"
)

// A body is a stamp followed by filler.
const (
	stampSize   = 16
	maxBodySize = 16 << 20
)

var be = binary.BigEndian

// stamp identifies a message. It is encoded as the producer (16 bits), the
// sequence (48), the send time (48) and a check on these and the size (16).
type stamp struct {
	producer int
	seq      int64
	sent     time.Duration
}

// put writes the stamp at the start of a body of the given size.
func (s stamp) put(body []byte, size int) {
	id := uint64(s.producer)<<48 | uint64(s.seq)
	be.PutUint64(body, id)
	be.PutUint64(body[8:], uint64(s.sent)<<16|stampCheck(id, uint64(s.sent), size))
}

func stampCheck(id, sent uint64, size int) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return ((id*odd^sent)*odd ^ uint64(size)) * odd >> 48
}

// filler is a body before it is stamped. Every run's filler starts with the
// same bytes, so one run can verify another's backlog.
type filler []byte

func newFiller(size int) filler {
	f := make(filler, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(f) // never fails
	return f
}

// verify returns a body's stamp and whether the whole body is intact.
func (f filler) verify(body []byte) (s stamp, intact bool) {
	if len(body) < stampSize || len(body) > len(f) {
		return stamp{}, false
	}
	id, tail := be.Uint64(body), be.Uint64(body[8:])
	intact = tail&0xffff == stampCheck(id, tail>>16, len(body)) && bytes.Equal(body[stampSize:], f[stampSize:len(body)])
	return stamp{int(id >> 48), int64(id & (1<<48 - 1)), time.Duration(tail >> 16)}, intact
}
