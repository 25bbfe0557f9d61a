package bench

import (
	"sync"
	"time"
)

type counts struct {
	published, confirmed            int64
	unique, bytes                   int64 // of first deliveries, one for each fanout copy
	duplicated, outOfOrder, corrupt int64
}

// ledger accounts for every message of a run. Its clients share it.
type ledger struct {
	plan    *plan
	backlog int64 // deliveries expected without publishing
	filler  filler
	clock   stopwatch

	mu sync.Mutex
	counts
	seen                      [][]bitset // by fanout copy, then producer
	endToEnd, confirmLatency  histogram
	lastConfirm, lastDelivery time.Duration
}

func newLedger(p *plan, backlog int64) *ledger {
	size := p.Size
	if p.Drain {
		size = maxBodySize // the run that filled the queues chose the size
	}
	return &ledger{plan: p, backlog: backlog, filler: newFiller(size), seen: make([][]bitset, p.copies)}
}

// owed returns how many deliveries the broker has yet to make, given the counts.
func (l *ledger) owed(c counts) int64 {
	if l.plan.fills() {
		return 0
	}
	return max(l.backlog+c.confirmed*int64(l.plan.copies)-c.unique, 0)
}

// publish records n messages, before they are written.
func (l *ledger) publish(n int) {
	l.mu.Lock()
	l.published += int64(n)
	l.mu.Unlock()
}

// confirm records that the broker took responsibility for n messages.
func (l *ledger) confirm(n int, sent, at time.Duration) {
	l.mu.Lock()
	l.confirmed += int64(n)
	l.lastConfirm = at
	if sent >= l.plan.Warmup {
		l.confirmLatency.add(at-sent, n)
	}
	l.mu.Unlock()
}

// source is one consumer's view of one queue or partition, the scope in which
// each producer's messages must stay in order.
type source struct {
	copy int     // which fanout copy this is
	next []int64 // by producer: the highest sequence seen, plus one
}

// deliver records a message.
func (l *ledger) deliver(src *source, body []byte, at time.Duration) {
	s, intact := l.filler.verify(body)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !intact || !l.plan.Drain && s.seq >= l.published {
		l.corrupt++
		return
	}
	fresh := grown(&l.seen[src.copy], s.producer).set(s.seq)
	l.unique += fresh
	l.duplicated += 1 - fresh
	l.bytes += fresh * int64(len(body))
	l.lastDelivery = at
	if next := grown(&src.next, s.producer); s.seq < *next {
		l.outOfOrder += fresh
	} else {
		*next = s.seq + 1
	}
	if s.sent >= l.plan.Warmup && !l.plan.Drain { // a backlog was stamped by another run's clock
		l.endToEnd.add(at-s.sent, int(fresh))
	}
}

type bitset []uint64

// set sets a bit, and returns 1 if it was clear.
func (b *bitset) set(i int64) (fresh int64) {
	word, bit := grown(b, int(i/64)), i%64
	fresh = int64(^*word >> bit & 1)
	*word |= 1 << bit
	return fresh
}

// grown returns element i of a slice, extending the slice if it is too short.
func grown[S ~[]E, E any](s *S, i int) *E {
	if i >= len(*s) {
		*s = append(*s, make(S, i+1-len(*s))...)
	}
	return &(*s)[i]
}
