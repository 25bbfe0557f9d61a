package broker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ferrymq/ferry/internal/delivery"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/runs"
	"github.com/ferrymq/ferry/internal/shard"
)

// change is commands for several shards, which take effect all or not at all.
type change map[shard.ID]*delivery.Group

func (c change) on(id shard.ID) *delivery.Group {
	if c[id] == nil {
		c[id] = new(delivery.Group)
	}
	return c[id]
}

func (c change) weight(id shard.ID) int {
	if id == shard.Local {
		return 0
	}
	return len(*c[id])
}

// addBatches moves what a batcher has gathered into a change.
func (b *Broker) addBatches(c change, from *batcher) {
	clock := b.node.Clock.Read()
	batches, _ := from.take()
	for _, batch := range batches {
		c.on(batch.Machine.Shard().ID).Add(batch.Command(clock.Steady, clock.Wall))
		batch.Release()
	}
}

// commit submits a change and calls done once every part is applied. The durable
// parts commit as one command on one of their shards, whose outbox carries the
// others on. The Local shard's part needs no such care: it does not survive the
// crash that could separate it from the rest.
func (b *Broker) commit(c change, done func(delivery.Result)) {
	if len(c) == 0 {
		done(delivery.Result{})
		return
	}
	// The largest part stays at home, since the others are written twice.
	ids := slices.SortedFunc(maps.Keys(c), func(a, b shard.ID) int { return cmp.Or(c.weight(b)-c.weight(a), cmp.Compare(a, b)) })
	home := ids[0]
	for _, id := range ids {
		if id != home && id != shard.Local {
			c[home].Send(id, *c[id])
		}
	}
	if local := c[shard.Local]; local != nil && home != shard.Local {
		finish := done
		done = func(first delivery.Result) {
			b.machines[shard.Local].Submit(*local, func(second delivery.Result) {
				second.Err = cmp.Or(first.Err, second.Err)
				if first.Refused.Len() > 0 {
					second.Refused = first.Refused
				}
				finish(second)
			})
		}
	}
	b.machines[home].Submit(*c[home], done)
}

// Settlement is a verdict that waits for its transaction to commit.
type Settlement struct {
	Consumer *Consumer
	Messages runs.Range
	Verdict  Verdict
}

// Commit makes the gathered messages and the acknowledgements durable together,
// then carries out the other verdicts. On a low disk it waits for room. If the
// session ends first it does nothing at all, and returns ErrAbandoned.
func (p *Publisher) Commit(settlements []Settlement) error {
	s, size := p.session, p.batcher.size
	// Acknowledgements alone are never held back: they free the disk.
	if size > 0 && !s.broker.flow.reserve(s, size) {
		return ErrAbandoned
	}
	defer s.broker.flow.release(s, size)
	c := change{}
	s.broker.addBatches(c, &p.batcher)
	p.flushed = p.number
	for _, ack := range settlements {
		if q := ack.Consumer.Queue(); ack.Verdict == Ack {
			c.on(q.Shard()).Settle(q, ack.Messages)
		}
	}
	committed := make(chan delivery.Result, 1)
	s.broker.commit(c, func(result delivery.Result) { committed <- result })
	result := <-committed
	for _, settled := range settlements {
		settled.Consumer.Settle(settled.Messages, settled.Verdict)
	}
	if result.Err == nil && result.Refused.Len() > 0 {
		return fault.New(fault.Precondition, "partial tx completion")
	}
	return result.Err
}

// ErrAbandoned says that a transaction is still open, because its session is ending.
var ErrAbandoned = fault.New(fault.Stopped, "the connection ended while its transaction waited for the disk")

// Rollback drops what has been gathered.
func (p *Publisher) Rollback() {
	batches, _ := p.batcher.take()
	for _, b := range batches {
		b.Release()
	}
	p.flushed = p.number
}
