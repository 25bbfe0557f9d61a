package delivery

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/message"
	"github.com/ferrymq/ferry/internal/partition"
	"github.com/ferrymq/ferry/internal/record"
	"github.com/ferrymq/ferry/internal/shard"
)

// A batch is the unit of reading too, so a consumer that wants one message reads
// at most about this much. A few large messages may share a longer one.
const (
	batchBytes     = 128 << 10
	batchMessages  = 4096
	fewMessages    = 8
	longBatchBytes = 384 << 10
)

const (
	// keepBytes is the largest buffer that stays with its owner. Larger ones are
	// shared through a pool: fresh memory for each large message would cost more
	// than storing it.
	keepBytes = 512 << 10
	// recordSlack is room for a record's framing.
	recordSlack = 256
)

// publishFixed is the size of the fields that are filled in last.
const publishFixed = 1 + 8 + 8

// Target is where a publication goes.
type Target struct {
	Queue uint64
	Lane  uint8
}

// Publication is the command that stores one batch for queues of one shard. Its
// buffer is reused once everyone has released it.
type Publication struct {
	record.Builder
	Machine *Machine
	Targets []Target
	TTL     int64
	// Numbers has, for each message, the number that its publisher gave it.
	Numbers []uint64

	bodyBytes int
	users     atomic.Int32
}

var publications = sync.Pool{New: func() any { return new(Publication) }}

// NewPublication starts a publication, which the caller must release. A forced
// one is not refused by a full queue.
func (m *Machine) NewPublication(targets []Target, ttl int64, forced bool) *Publication {
	p := publications.Get().(*Publication)
	p.Machine, p.Targets, p.TTL = m, append(p.Targets[:0], targets...), ttl
	p.Numbers, p.bodyBytes = p.Numbers[:0], 0
	p.users.Store(1)
	buf := append(append(p.Buf[:0], opPublish), make([]byte, publishFixed-1)...)
	buf = codec.AppendUints(buf, uint64(ttl-partition.NoTTL), codec.Bool(forced), uint64(len(targets)))
	for _, t := range targets {
		buf = codec.AppendUints(buf, t.Queue, uint64(t.Lane))
	}
	p.Begin(buf)
	return p
}

// Add appends a message.
func (p *Publication) Add(m *message.Message, number uint64) {
	if need := len(p.Buf) + len(m.Body) + len(m.Envelope) + recordSlack; need > keepBytes {
		p.Buf = append(pool.Get(need)[:0], p.Buf...)
	}
	m.AppendTo(&p.Builder)
	p.bodyBytes += len(m.Body)
	p.Numbers = append(p.Numbers, number)
}

// IsFull reports whether further messages belong in a new publication.
func (p *Publication) IsFull() bool {
	if p.Count() < fewMessages {
		return len(p.Buf) >= longBatchBytes
	}
	return len(p.Buf) >= batchBytes || p.Count() >= batchMessages
}

// Command completes the publication, at a steady time and a wall time in milliseconds.
func (p *Publication) Command(steady, wall int64) []byte {
	binary.LittleEndian.PutUint64(p.Buf[1:], uint64(steady))
	binary.LittleEndian.PutUint64(p.Buf[9:], uint64(p.bodyBytes))
	p.Seal(wall)
	return p.Buf
}

// Submit completes the publication and proposes it, as Machine.Submit would.
func (p *Publication) Submit(steady, wall int64, done func(Result)) {
	p.Machine.submit(shard.Command{Data: p.Command(steady, wall), Origin: p}, done)
}

// Release ends one use of the publication.
func (p *Publication) Release() {
	if p.users.Add(-1) > 0 {
		return
	}
	if cap(p.Buf) > keepBytes {
		pool.Put(p.Buf)
		p.Buf = nil
	}
	p.Machine = nil
	publications.Put(p)
}
