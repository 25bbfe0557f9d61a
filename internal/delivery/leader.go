package delivery

import (
	"errors"

	"github.com/ferrymq/ferry/internal/clock"
	"github.com/ferrymq/ferry/internal/partition"
	"github.com/ferrymq/ferry/internal/runs"
)

// Why a queue turns down a request.
var (
	ErrClosed    = errors.New("the queue is being deleted")
	ErrExclusive = errors.New("the queue is in exclusive use")
	ErrInUse     = errors.New("the queue has consumers")
	ErrNotEmpty  = errors.New("the queue has messages")
)

// leader is the layer of a queue that only its leader has.
type leader struct {
	ready      runs.Set
	readyBytes uint64
	returned   runs.Map[uint32] // the replicated counts, and those on their way
	fastTurns  uint8            // taken in a row by the faster of two lanes

	consumers []*Consumer // in order of arrival
	willing   []*Consumer // those that may have credit: by priority, then by turn

	doomed      []Doomed
	doomedCount uint64

	lastUsed int64
	timer    clock.Timer
	timerDue int64

	closed  bool // to new consumers, because the queue is to be deleted
	dropped bool
}

func (q *Queue) lead() {
	q.leader = leader{
		ready:      runs.Set{Map: q.open.Clone()},
		readyBytes: q.openBytes,
		returned:   q.returns.Clone(),
		lastUsed:   q.machine.now(),
	}
	for l := range q.eachLane {
		l.marker = marker{cursor: min(l.mark, l.log.Next()), asked: l.mark, granted: l.mark}
	}
	q.watchIdleness()
	q.serve()
}

// arrive makes newly stored messages ready. Waiting consumers get them before any
// limit or time to live applies, as they would from a queue that took no time.
func (q *Queue) arrive(fresh runs.Range, bytes uint64, forced bool, outcome *Outcome) *Outcome {
	if q.dropped {
		return outcome
	}
	swept := q.expire()
	q.ready.Add(fresh)
	q.readyBytes += bytes
	if swept {
		q.dispatch(fresh)
	}
	if q.settings.Overflow != DropHead && q.settings.isBounded() && !forced {
		outcome = q.refuseExcess(fresh, outcome)
	}
	q.enforce()
	return outcome
}

// serve brings a queue to rest after any change to its ready messages or its credit.
func (q *Queue) serve() {
	q.dispatch(runs.Range{})
	q.enforce()
}

func (q *Queue) enforce() {
	if q.expire() && q.settings.Overflow == DropHead {
		q.dropExcess()
	}
}

// take removes ready messages, all of one entry.
func (q *Queue) take(e *partition.Entry, part runs.Range) {
	q.ready.Delete(part)
	q.readyBytes -= e.Weigh(part)
}

// withdraw takes whichever of some settled messages are still ready, as happens
// when an acknowledgement from before a restart arrives through the outbox.
func (q *Queue) withdraw(e *partition.Entry, settled runs.Range) {
	for run := range q.ready.Within(settled) {
		q.take(e, run.Range)
	}
}

// head returns the first ready messages within bounds that share an entry, and that entry.
func (q *Queue) head(bounds runs.Range) (*partition.Entry, runs.Range) {
	run, ok := q.ready.First(bounds)
	if !ok {
		return nil, runs.Range{}
	}
	e := q.lane(run.Start).log.Find(run.Start)
	return e, run.Clip(e.Range)
}

// Stats is a queue's size.
type Stats struct {
	Ready, Consumers int
}

// Stats counts a queue's ready messages and consumers. Asking counts as using
// the queue, which restarts the wait after which it expires.
func (q *Queue) Stats() (Stats, error) {
	q.machine.shard.Lock()
	defer q.machine.shard.Unlock()
	if q.closed {
		return Stats{}, ErrClosed
	}
	q.lastUsed = q.machine.now()
	q.enforce()
	return Stats{int(q.ready.Len()), len(q.consumers)}, nil
}

// Close is the first step of deleting a queue: if the conditions hold, it takes no
// more consumers. It returns how many messages were ready.
func (q *Queue) Close(ifUnused, ifEmpty bool) (int, error) {
	q.machine.shard.Lock()
	defer q.machine.shard.Unlock()
	switch {
	case q.closed:
		return 0, ErrClosed
	case ifEmpty && q.ready.Len() > 0:
		return 0, ErrNotEmpty
	case ifUnused && len(q.consumers) > 0:
		return 0, ErrInUse
	}
	q.closed = true
	return int(q.ready.Len()), nil
}

func (q *Queue) abandon() {
	if !q.closed {
		q.closed = true
		q.machine.host.Abandoned(q)
	}
}

// dismiss ends the leader's work on a queue that is being dropped. Its doomed
// messages stay listed, so that whoever waits on them is answered.
func (q *Queue) dismiss() {
	for _, c := range q.consumers {
		c.subscribed = false
		c.sink.Cancelled()
	}
	q.stopTimer()
	q.leader = leader{closed: true, dropped: true, doomed: q.doomed}
}

// Purge removes the ready messages, and returns how many once that is durable.
func (q *Queue) Purge() (int, error) {
	q.machine.shard.Lock()
	purged := q.ready
	q.ready, q.readyBytes = runs.Set{}, 0
	q.machine.shard.Unlock()

	var step Group
	var size uint64
	for run := range purged.All() {
		for rest := run.Range; !rest.Empty(); {
			part := rest.Prefix(settleStep - size)
			step.Settle(q, part)
			rest.Start, size = part.End, size+part.Len()
			if size == settleStep {
				if _, err := q.machine.shard.Call(step); err != nil {
					return 0, err
				}
				step, size = step[:0], 0
			}
		}
	}
	if size == 0 {
		return int(purged.Len()), nil
	}
	_, err := q.machine.shard.Call(step)
	return int(purged.Len()), err
}
