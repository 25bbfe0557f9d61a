package bench

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

const testSize = 20

func testLedger(load Load, copies int) *ledger {
	load.Size, load.Consumers = testSize, 1
	return newLedger(&plan{Load: load, copies: copies}, 0)
}

func TestLedgerClassifiesDeliveries(t *testing.T) {
	for name, c := range map[string]struct {
		delivered []int64
		want      counts
		owed      int64
	}{
		"in order":        {[]int64{0, 1, 2}, counts{unique: 3}, 0},
		"one missing":     {[]int64{0, 2}, counts{unique: 2}, 1},
		"one repeated":    {[]int64{0, 1, 0}, counts{unique: 2, duplicated: 1}, 1},
		"one overtaking":  {[]int64{2, 0, 1}, counts{unique: 3, outOfOrder: 2}, 0},
		"never published": {[]int64{0, 1, 3}, counts{unique: 2, corrupt: 1}, 1},
	} {
		l, src := testLedger(Load{}, 1), &source{}
		l.publish(3)
		l.confirm(3, 0, 0)
		for _, seq := range c.delivered {
			l.deliver(src, stamped(stamp{seq: seq}, testSize), 0)
		}
		c.want.published, c.want.confirmed, c.want.bytes = 3, 3, c.want.unique*testSize
		if l.counts != c.want || l.owed(l.counts) != c.owed {
			t.Errorf("%s: got %+v owing %d, want %+v owing %d", name, l.counts, l.owed(l.counts), c.want, c.owed)
		}
	}
}

func TestLedgerKeepsCopiesAndProducersApart(t *testing.T) {
	l := testLedger(Load{}, 2)
	l.publish(2)
	l.confirm(2, 0, 0)
	for _, src := range []*source{{copy: 0}, {copy: 1}} {
		if l.owed(l.counts) == 0 {
			t.Fatalf("nothing is owed before copy %d", src.copy)
		}
		l.deliver(src, stamped(stamp{producer: 1}, testSize), 0)
		l.deliver(src, stamped(stamp{producer: 0}, testSize), 0)
	}
	if l.owed(l.counts)+l.duplicated+l.outOfOrder != 0 {
		t.Errorf("got %+v, want four first deliveries in order", l.counts)
	}
}

func TestLedgerDoesNotTimeTheWarmup(t *testing.T) {
	l := testLedger(Load{Warmup: time.Second}, 1)
	for seq, sent := range []time.Duration{0, time.Second} {
		at := time.Second + 100
		l.publish(1)
		l.confirm(1, sent, at)
		l.deliver(&source{}, stamped(stamp{seq: int64(seq), sent: sent}, testSize), at)
	}
	if confirm, endToEnd := l.confirmLatency.quantile(1), l.endToEnd.quantile(1); confirm != 100 || endToEnd != 100 {
		t.Errorf("the worst latencies are %v and %v, want 100ns", confirm, endToEnd)
	}
}

func TestBitsetCountsFreshBits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var b bitset
		model := map[int64]bool{}
		for _, i := range rapid.SliceOf(rapid.Int64Range(0, 300)).Draw(t, "bits") {
			before := len(model)
			model[i] = true
			if got, want := b.set(i), int64(len(model)-before); got != want {
				t.Fatalf("%d bits were fresh, want %d", got, want)
			}
		}
	})
}

func TestConfirmsCountOnceInAnyOrder(t *testing.T) {
	l := testLedger(Load{}, 1)
	w := newConfirmWindow(l)
	w.add(&pacer{}, 0, 5)
	for _, step := range []struct {
		tag       uint64
		multiple  bool
		confirmed int64
	}{{3, false, 1}, {3, false, 1}, {4, true, 4}, {2, true, 4}, {5, false, 5}} {
		if err := w.confirm(step.tag, step.multiple, 0); err != nil || l.confirmed != step.confirmed {
			t.Fatalf("after %+v: %d confirmed, error %v", step, l.confirmed, err)
		}
	}
	if w.confirm(6, false, 0) == nil {
		t.Error("a confirm for an unpublished tag was accepted")
	}
}
