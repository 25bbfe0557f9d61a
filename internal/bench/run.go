package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const sampleEvery = 20 * time.Millisecond

var errInterrupted = fmt.Errorf("interrupted (%w)", context.Canceled)

// run performs one measurement, prints it and cleans up.
func run(ctx context.Context, d driver, p *plan, out io.Writer) error {
	res, err := measure(ctx, d, p)
	keep := p.named || p.fills() && err == nil && ctx.Err() == nil
	if err == nil {
		res.Scenario, res.Kept = p.describe()+"; "+d.String(), keep
		err = errors.Join(res.failure, res.print(out, p.JSON))
	} else if ctx.Err() != nil {
		err = errInterrupted
	}
	if !keep {
		if removeErr := d.remove(context.WithoutCancel(ctx)); removeErr != nil {
			err = errors.Join(err, fmt.Errorf("the queues of %s were not deleted: %w", p.Name, removeErr))
		}
	}
	return err
}

// measure returns an error if the run could not start. Later failures are part
// of the result.
func measure(ctx context.Context, d driver, p *plan) (*result, error) {
	if _, err := processUsage(p.PIDs); err != nil {
		return nil, err
	}
	backlog, err := d.setup(ctx)
	if err != nil {
		return nil, err
	}
	if p.Drain {
		if backlog = cmp.Or(p.Count*int64(p.copies), backlog); backlog == 0 {
			return nil, fmt.Errorf("%s holds nothing to drain: fill it first with --consumers 0", p.Name)
		}
	} else if backlog > 0 {
		return nil, fmt.Errorf("%s holds %s: --drain it or use another --name", p.Name, counted(backlog, "message"))
	}
	f := fleet{ledger: newLedger(p, backlog)}
	defer f.close()
	if err := f.connect(ctx, d); err != nil {
		return nil, err
	}
	return f.work(ctx), nil
}

// fleet is the clients of one run.
type fleet struct {
	ledger     *ledger
	producers  []producer
	consumers  []consumer
	publishing atomic.Int64 // producers that have not finished
}

func (f *fleet) connect(ctx context.Context, d driver) error {
	for id := range f.ledger.plan.Consumers {
		c, err := d.connectConsumer(ctx, id, f.ledger)
		if err != nil {
			return err
		}
		f.consumers = append(f.consumers, c)
	}
	for id := range f.ledger.plan.Producers {
		p, err := d.connectProducer(ctx, id, f.ledger)
		if err != nil {
			return err
		}
		f.producers = append(f.producers, p)
	}
	return nil
}

func (f *fleet) close() {
	var closing sync.WaitGroup
	for _, p := range f.producers {
		closing.Go(p.close)
	}
	for _, c := range f.consumers {
		closing.Go(c.close)
	}
	closing.Wait()
}

// work applies the load. The first client to fail ends the run with its error.
func (f *fleet) work(parent context.Context) *result {
	var working sync.WaitGroup
	defer working.Wait()
	ctx, stop := context.WithCancelCause(context.WithoutCancel(parent))
	defer stop(nil)
	defer context.AfterFunc(parent, func() { stop(errInterrupted) })()

	l := f.ledger
	f.publishing.Store(int64(len(f.producers)))
	l.clock.start()
	first := takeSample(l)
	for _, c := range f.consumers {
		working.Go(func() { stop(c.consume(ctx)) })
	}
	for id, p := range f.producers {
		working.Go(func() {
			defer f.publishing.Add(-1)
			pace := newPacer(ctx, l.plan, id, &l.clock)
			defer pace.close()
			if err := p.publish(ctx, pace); err != nil {
				stop(err)
			}
		})
	}
	return f.watch(ctx, first)
}

// watch samples the run until it is complete, fails or stops making progress.
func (f *fleet) watch(ctx context.Context, first sample) *result {
	l, p := f.ledger, f.ledger.plan
	last, moved, peakRSS := first, first, first.broker.rss
	for {
		time.Sleep(sampleEvery)
		published := f.publishing.Load() == 0 // read first, so that the sample holds every confirm
		s := takeSample(l)
		peakRSS = max(peakRSS, s.broker.rss)
		if first.at < p.Warmup {
			first = s
		}
		if s.confirmed+s.unique > moved.confirmed+moved.unique {
			moved = s
		}
		if !p.timed() {
			last = moved
		} else if s.at <= p.Warmup+p.Duration {
			last = s
		}
		err := cmp.Or(context.Cause(ctx), s.err)
		if err == nil && s.at-moved.at > p.Timeout {
			err = fmt.Errorf("the broker made no progress for %v", p.Timeout)
		}
		if err != nil || published && l.owed(s.counts) == 0 {
			return newResult(l, first, last, peakRSS, err)
		}
	}
}
