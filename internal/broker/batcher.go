package broker

import (
	"slices"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/delivery"
	"github.com/ferrymq/ferry/internal/message"
)

// batch is messages bound for the same queues, all on one shard, which store it once.
type batch = delivery.Publication

// batcher packs routed messages into batches. Submitted in the order made, they
// give each queue its messages in the order added.
type batcher struct {
	batches []*batch
	size    int
	forced  bool

	latest  map[uint64]*batch // by targetKey
	current []*batch          // where the last message went
	targets []delivery.Target
}

func targetKey(t delivery.Target) uint64 { return t.Queue<<8 | uint64(t.Lane) }

// aim chooses the batches for the next message. The queues are ordered by shard.
func (b *batcher) aim(queues []*catalog.Queue, priority uint8, ttl int64) {
	b.current, b.targets = b.current[:0], b.targets[:0]
	for i, declared := range queues {
		q := attached(declared)
		b.targets = append(b.targets, delivery.Target{Queue: q.ID, Lane: q.Lane(priority)})
		if i+1 == len(queues) || queues[i+1].Shard != q.Shard {
			b.current = append(b.current, b.batchFor(q.machine, ttl))
			b.targets = b.targets[:0]
		}
	}
}

// stillAimed reports whether a message like the last can go where that one went.
func (b *batcher) stillAimed() bool {
	return len(b.current) > 0 && !slices.ContainsFunc(b.current, (*batch).IsFull)
}

// batchFor continues a batch only if it is still the latest for every one of its
// targets; otherwise a queue would get this message before an earlier one.
func (b *batcher) batchFor(machine *delivery.Machine, ttl int64) *batch {
	open := b.latest[targetKey(b.targets[0])]
	if open != nil && open.TTL == ttl && !open.IsFull() && slices.Equal(open.Targets, b.targets) &&
		!slices.ContainsFunc(b.targets[1:], func(t delivery.Target) bool { return b.latest[targetKey(t)] != open }) {
		return open
	}
	fresh := machine.NewPublication(b.targets, ttl, b.forced)
	if b.latest == nil {
		b.latest = map[uint64]*batch{}
	}
	for _, t := range b.targets {
		b.latest[targetKey(t)] = fresh
	}
	b.batches = append(b.batches, fresh)
	b.size += len(fresh.Buf)
	return fresh
}

// add appends a message to the batches that were aimed at.
func (b *batcher) add(m *message.Message, number uint64) {
	for _, to := range b.current {
		before := len(to.Buf)
		to.Add(m, number)
		b.size += len(to.Buf) - before
	}
}

// take hands over the batches and their total size.
func (b *batcher) take() (batches []*batch, size int) {
	batches, size = b.batches, b.size
	clear(b.latest)
	clear(b.current)
	b.batches, b.size, b.current = nil, 0, b.current[:0]
	return batches, size
}
