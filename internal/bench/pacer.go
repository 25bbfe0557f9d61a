package bench

import (
	"context"
	"math"
	"time"
)

// minSleep is how long a paced producer rests once it has caught up. On one
// core, a producer that never rested would keep the readers from running.
const minSleep = 20 * time.Microsecond

// pacer decides when one producer sends, and when it stops.
type pacer struct {
	clock      *stopwatch
	timer      timer // nil when unpaced
	seq, limit int64
	end, woke  time.Duration
	gap, phase float64 // nanoseconds between messages (0 when unpaced), and before the first
}

func newPacer(ctx context.Context, p *plan, id int, clock *stopwatch) *pacer {
	pace := &pacer{clock: clock, limit: math.MaxInt64, end: p.Warmup + p.Duration}
	if n := int64(p.Producers); p.Count > 0 {
		pace.limit, pace.end = (p.Count+n-1-int64(id))/n, math.MaxInt64
	}
	if p.Rate > 0 {
		pace.gap, pace.phase = 1e9/p.Rate*float64(p.Producers), 1e9/p.Rate*float64(id)
		pace.timer = newTimer(ctx)
	}
	return pace
}

// next waits until a message is due, then claims those that are, up to most.
// It returns the first one's sequence and their number, which is 0 at the end.
func (p *pacer) next(most int) (seq int64, n int) {
	seq, now := p.seq, p.clock.now()
	claim := min(int64(most), p.limit-seq)
	if claim == 0 || now >= p.end || p.sent(seq) >= p.end {
		return seq, 0
	}
	if p.gap == 0 {
		p.woke = now
	} else {
		if due := p.sent(seq); due > p.woke {
			if !p.timer.sleep(max(due-now, minSleep)) {
				return seq, 0
			}
			p.woke = p.clock.now()
		}
		dueSoFar := int64((float64(p.woke)-p.phase)/p.gap) + 1
		claim = max(1, min(claim, dueSoFar-seq))
	}
	p.seq += claim
	return seq, int(claim)
}

// sent is the time to charge to a message just claimed: when paced, its due time.
func (p *pacer) sent(seq int64) time.Duration {
	if p.gap == 0 {
		return p.woke
	}
	return time.Duration(p.phase + float64(seq)*p.gap)
}

func (p *pacer) close() {
	if p.timer != nil {
		p.timer.close()
	}
}
