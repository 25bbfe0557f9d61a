package delivery

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/runs"
	"github.com/ferrymq/ferry/internal/shard"
)

// The commands, each a varint followed by its fields. These numbers are stored.
const (
	opPublish  = 1  // stamp and body bytes (8 bytes each), TTL + 1, forced, count, (queue, lane)..., batch
	opCreate   = 2  // queue, Settings
	opDrop     = 3  // queue
	opSettle   = 4  // queue, start, length
	opReturned = 5  // queue, start, length, times
	opMark     = 6  // queue, position
	opGroup    = 7  // commands...
	opSend     = 8  // target shard, then as bytes: a command and its CRC32 (4 bytes)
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
	send := codec.AppendUints(nil, opSend, uint64(target), uint64(len(command)+crc32.Size))
	g.Add(binary.LittleEndian.AppendUint32(append(send, command...), crc32.ChecksumIEEE(command)))
}

// Settle appends the removal of messages from a queue.
func (g *Group) Settle(q *Queue, r runs.Range) {
	g.Add(codec.AppendUints(nil, opSettle, q.ID, r.Start, r.Len()))
}
