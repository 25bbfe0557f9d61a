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
// parts commit as one command on the home shard, if that has a part, whose outbox
// carries the others on. The Local shard's part needs no such care: it does not
// survive the crash that could separate it from the rest.
func (b *Broker) commit(c change, home shard.ID, done func(delivery.Result)) {
	ids := slices.Sorted(maps.Keys(c)) // Local sorts last
	if len(ids) == 0 {
		done(delivery.Result{})
		return
	} else if home == shard.Local || c[home] == nil {
		home = ids[0]
	}
	for _, id := range ids {
		if id != home && id != shard.Local {
			c[home].Send(id, *c[id])
		}
	}
	if local := c[shard.Local]; local != nil && home != shard.Local {
		finish := done
		done = func(first delivery.Result) {
			b.machines[shard.Local].Submit(*local, func(second delivery.Result) {
				if second.Err = cmp.Or(first.Err, second.Err); first.Refused.Len() > 0 {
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
// then carries out the other verdicts.
func (p *Publisher) Commit(settlements []Settlement) error {
	s, c := p.session, change{}
	size := p.batcher.size
	s.broker.addBatches(c, &p.batcher)
	p.flushed = p.number
	for _, ack := range settlements {
		if ack.Verdict == Ack {
			c.on(ack.Consumer.queue.Shard).Settle(ack.Consumer.Queue(), ack.Messages)
		}
	}
	committed := make(chan delivery.Result, 1)
	submit := func() {
		s.broker.commit(c, shard.Local, func(result delivery.Result) {
			s.broker.flow.release(s, size)
			for _, settled := range settlements {
				settled.carryOut()
			}
			committed <- result
		})
	}
	if size == 0 {
		submit() // acknowledgements are never held back: they free the disk
	} else {
		s.broker.flow.admit(s, size, submit)
	}
	select {
	case result := <-committed:
		if result.Err == nil && result.Refused.Len() > 0 {
			return fault.New(fault.Precondition, "partial tx completion")
		}
		return result.Err
	case <-s.ctx.Done():
		return fault.ErrStopped
	}
}

func (s Settlement) carryOut() {
	if s.Verdict == Ack {
		s.Verdict = delivery.Settled
	}
	s.Consumer.Settle(s.Messages, s.Verdict)
}

// Rollback drops what has been gathered.
func (p *Publisher) Rollback() {
	batches, _ := p.batcher.take()
	for _, b := range batches {
		b.Release()
	}
	p.flushed = p.number
}
