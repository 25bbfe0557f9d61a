package bench

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// settled replaces the send time of a publish once it is confirmed.
const settled time.Duration = -1

// confirmWindow holds one channel's unconfirmed publishes, which the broker may
// confirm in any order. One goroutine adds and waits, and another confirms.
type confirmWindow struct {
	ledger *ledger

	mu       sync.Mutex
	changed  sync.Cond
	sent     []time.Duration // by delivery tag, from firstTag
	space    []time.Duration // what sent slides along, reused to spare the collector
	firstTag uint64
	open     int
	err      error
}

func newConfirmWindow(l *ledger) *confirmWindow {
	w := &confirmWindow{ledger: l, firstTag: 1}
	w.changed.L = &w.mu
	return w
}

// add records the n publishes just claimed from pace.
func (w *confirmWindow) add(pace *pacer, first int64, n int) {
	w.ledger.publish(n)
	w.mu.Lock()
	defer w.mu.Unlock()
	if need := len(w.sent) + n; need > cap(w.sent) {
		w.space = slices.Grow(w.space[:0], 2*need)
		w.sent = append(w.space, w.sent...)
	}
	for seq := first; seq < first+int64(n); seq++ {
		w.sent = append(w.sent, pace.sent(seq))
	}
	w.open += n
}

// waitBelow waits until fewer than n publishes are open, or the window fails.
func (w *confirmWindow) waitBelow(n int) (open int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.open >= n && w.err == nil {
		w.changed.Wait()
	}
	return w.open, w.err
}

// confirm settles a tag and, if multiple, all before it.
func (w *confirmWindow) confirm(tag uint64, multiple bool, at time.Duration) error {
	defer w.changed.Signal()
	w.mu.Lock()
	defer w.mu.Unlock()
	if tag >= w.firstTag+uint64(len(w.sent)) {
		return fmt.Errorf("the broker confirmed tag %d before it was published", tag)
	}
	from := max(tag, w.firstTag)
	if multiple {
		from = w.firstTag
	}
	if tag >= from {
		w.settle(w.sent[from-w.firstTag:tag+1-w.firstTag], at)
	}
	for len(w.sent) > 0 && w.sent[0] == settled {
		w.sent, w.firstTag = w.sent[1:], w.firstTag+1
	}
	return nil
}

// settle goes to the ledger once for each run of publishes that left together.
func (w *confirmWindow) settle(times []time.Duration, at time.Duration) {
	for len(times) > 0 {
		sent, n := times[0], 0
		for ; n < len(times) && times[n] == sent; n++ {
			times[n] = settled
		}
		if sent != settled {
			w.ledger.confirm(n, sent, at)
			w.open -= n
		}
		times = times[n:]
	}
}

func (w *confirmWindow) fail(err error) {
	w.mu.Lock()
	w.err = err
	w.mu.Unlock()
	w.changed.Signal()
}
