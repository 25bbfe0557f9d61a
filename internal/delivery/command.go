package delivery

import (
	"encoding/binary"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/partition"
	"github.com/ferrymq/ferry/internal/record"
	"github.com/ferrymq/ferry/internal/runs"
	"github.com/ferrymq/ferry/internal/shard"
)

// The commands, each a varint followed by its fields. These numbers are stored.
const (
	opPublish  = 1  // stamp and body bytes (8 bytes each), TTL + 1, flags, count, (queue, lane)..., batch
	opCreate   = 2  // queue, Settings
	opDrop     = 3  // queue
	opSettle   = 4  // queue, start, length
	opReturned = 5  // queue, start, length, times
	opMark     = 6  // queue, position
	opGroup    = 7  // commands...
	opSend     = 8  // target shard, command
	opReceive  = 9  // source shard, sequence, command
	opReceipt  = 10 // target shard, sequence
)

// reader reads a command's fields, and knows where in the journal they lie.
type reader struct {
	codec.Reader
	whole shard.Command
}

func (r *reader) span() runs.Range { return runs.Of(r.Uint(), r.Uint()) }

func (r *reader) nested() shard.Command { return r.locate(r.Bytes()) }

// locate places data that has just been read.
func (r *reader) locate(data []byte) shard.Command {
	return shard.Command{Data: data, At: r.whole.At.Slice(len(r.whole.Data)-len(r.Rest)-len(data), len(data))}
}

// Target is where a publication goes.
type Target struct {
	Queue uint64
	Lane  uint8
}

// Publication builds the command that stores one batch for queues of one shard.
type Publication struct {
	record.Builder
	// BodyBytes must be kept equal to the total size of the bodies appended.
	BodyBytes int
}

const (
	publishFixed = 1 + 8 + 8
	flagForced   = 1
)

// Begin starts a publication, reusing the buffer of the last one. A forced one
// is not refused by a full queue.
func (p *Publication) Begin(targets []Target, ttl int64, forced bool) {
	var flags uint64
	if forced {
		flags = flagForced
	}
	buf := append(p.Buf[:0], make([]byte, publishFixed)...)
	buf[0] = opPublish
	buf = codec.AppendUints(buf, uint64(ttl-partition.NoTTL), flags, uint64(len(targets)))
	for _, t := range targets {
		buf = codec.AppendUints(buf, t.Queue, uint64(t.Lane))
	}
	p.Builder.Begin(buf)
	p.BodyBytes = 0
}

// Command completes the publication, at a steady time and a wall time in milliseconds.
func (p *Publication) Command(steady, wall int64) []byte {
	binary.LittleEndian.PutUint64(p.Buf[1:], uint64(steady))
	binary.LittleEndian.PutUint64(p.Buf[9:], uint64(p.BodyBytes))
	p.Seal(wall)
	return p.Buf
}

// Group is a command made of others, which are applied together or not at all.
type Group []byte

// Add appends a command.
func (g *Group) Add(command []byte) {
	if len(*g) == 0 {
		*g = append(*g, opGroup)
	}
	*g = codec.AppendBytes(*g, command)
}

// Send appends a command that another shard will apply, exactly once.
func (g *Group) Send(target shard.ID, command []byte) {
	g.Add(codec.AppendBytes(codec.AppendUints(nil, opSend, uint64(target)), command))
}

// Settle appends the removal of messages from a queue.
func (g *Group) Settle(q *Queue, r runs.Range) { g.Add(settleCommand(q, r)) }

func settleCommand(q *Queue, r runs.Range) []byte {
	return codec.AppendUints(nil, opSettle, q.ID, r.Start, r.Len())
}
