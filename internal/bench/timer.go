package bench

import (
	"context"
	"time"
)

// A timer sleeps on behalf of a pacer, until its context ends.
type timer interface {
	// sleep reports whether it slept for all of d.
	sleep(d time.Duration) bool
	close()
}

// runtimeTimer works everywhere, but may oversleep by a millisecond or more,
// which counts as the broker's latency.
type runtimeTimer struct {
	timer *time.Timer
	done  <-chan struct{}
}

func newRuntimeTimer(ctx context.Context) timer { return runtimeTimer{time.NewTimer(0), ctx.Done()} }

func (t runtimeTimer) sleep(d time.Duration) bool {
	t.timer.Reset(d)
	select {
	case <-t.timer.C:
		return true
	case <-t.done:
		return false
	}
}

func (t runtimeTimer) close() { t.timer.Stop() }
