package broker

import (
	"cmp"
	"slices"
	"sync"

	"github.com/ferrymq/ferry/internal/delivery"
	"github.com/ferrymq/ferry/internal/runs"
)

// Confirmation is the fate of a publisher's messages, from after the last
// confirmation through a number. Unless refused, each is durable in every queue
// that it was routed to.
type Confirmation struct {
	Through uint64
	// Refused holds the numbers of those that a full queue turned away.
	Refused runs.Set
	// Err, if set, means that the broker is stopping and their fate is unknown.
	Err error
}

// shipment is what one Flush hands over.
type shipment struct {
	Confirmation
	from    *Publisher
	batches []*batch
	size    int
	waiting int // batches
}

// receipts puts a publisher's confirmations in order: shards finish independently.
type receipts struct {
	mu      sync.Mutex
	open    []*shipment
	confirm func(Confirmation)
}

// Flush hands over what has been gathered. It blocks while the session has too
// much under way, which is how a fast publisher is slowed.
func (p *Publisher) Flush() {
	if p.flushed == p.number {
		return
	}
	s := &shipment{Confirmation: Confirmation{Through: p.number}, from: p}
	s.batches, s.size = p.batcher.take()
	s.waiting, p.flushed = len(s.batches), p.number
	p.receipts.mu.Lock()
	p.receipts.open = append(p.receipts.open, s)
	p.receipts.confirmFinished()
	p.receipts.mu.Unlock()
	if len(s.batches) > 0 {
		p.session.broker.flow.admit(p.session, s.size, s.submit)
	}
}

func (s *shipment) submit() {
	clock := s.from.session.broker.node.Clock.Read()
	for _, b := range s.batches {
		b.Submit(clock.Steady, clock.Wall, func(result delivery.Result) { s.finish(b, result) })
	}
}

func (s *shipment) finish(b *batch, result delivery.Result) {
	r := &s.from.receipts
	r.mu.Lock()
	s.Err = cmp.Or(s.Err, result.Err)
	for run := range result.Refused.All() {
		for _, number := range b.Numbers[run.Start:run.End] {
			s.Refused.Add(runs.Of(number, 1))
		}
	}
	s.waiting--
	finished := s.waiting == 0
	if finished {
		r.confirmFinished()
	}
	r.mu.Unlock()
	b.Release()
	if finished {
		s.from.session.broker.flow.release(s.from.session, s.size)
	}
}

func (r *receipts) confirmFinished() {
	n := 0
	for ; n < len(r.open) && r.open[n].waiting == 0; n++ {
		r.confirm(r.open[n].Confirmation)
	}
	r.open = slices.Delete(r.open, 0, n)
}
