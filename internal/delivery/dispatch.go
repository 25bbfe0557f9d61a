package delivery

import (
	"slices"

	"github.com/ferrymq/ferry/internal/partition"
	"github.com/ferrymq/ferry/internal/runs"
)

// dispatch hands ready messages to consumers with credit. Those in fresh have
// only just arrived, and are handed over however short their time to live.
func (q *Queue) dispatch(fresh runs.Range) {
	for len(q.willing) > 0 && q.ready.Len() > 0 && !q.machine.paused {
		switch e, part := q.next(); {
		case !fresh.Clip(part).Empty():
			q.offer(q.willing[0], e, part, 0)
		case !q.hasExpired(e):
			q.offer(q.willing[0], e, part, backlogWeight)
		case !q.expire():
			return
		}
	}
}

func (q *Queue) offer(c *Consumer, e *partition.Entry, part runs.Range, leastWeight int) {
	n := c.credit(min(part.Len(), q.share()), e)
	if n == 0 {
		c.willing = false
		q.willing = slices.Delete(q.willing, 0, 1)
		return
	}
	c.sink.Deliver(q.lease(c, e, part.Prefix(n), leastWeight))
	if len(q.willing) > 1 {
		q.willing = slices.Delete(q.willing, 0, 1)
		q.enlist(c)
	}
}

// share is how many messages one consumer may have in a turn. Consumers take
// strict turns unless the backlog is so deep that short runs are just as fair.
func (q *Queue) share() uint64 {
	const turnsEach, longest = 16, 256
	if len(q.willing) == 1 {
		return q.ready.Len()
	}
	return min(longest, max(1, q.ready.Len()/uint64(turnsEach*len(q.willing))))
}

// enlist gives c the last turn among the consumers of its priority.
func (q *Queue) enlist(c *Consumer) {
	at := len(q.willing)
	for at > 0 && q.willing[at-1].Priority < c.Priority {
		at--
	}
	c.willing = true
	q.willing = slices.Insert(q.willing, at, c)
}

const slowLane = 1 << laneShift

// next returns the messages to deliver next, of which there must be some.
func (q *Queue) next() (*partition.Entry, runs.Range) {
	slow := runs.Range{Start: slowLane, End: runs.Everything.End}
	if !q.settings.TwoSpeed || !q.ready.Overlaps(runs.Range{End: slowLane}) || !q.ready.Overlaps(slow) {
		return q.head(runs.Everything)
	}
	bounds := runs.Everything
	if q.fastTurns == 2 {
		bounds = slow
	}
	e, part := q.head(bounds)
	return e, part.Prefix(1)
}

// lease moves ready messages to a consumer. It may take fewer than part, so that
// all have been delivered equally often.
func (q *Queue) lease(c *Consumer, e *partition.Entry, part runs.Range, leastWeight int) Span {
	l := q.lane(part.Start)
	span := Span{Range: part, Redelivered: part.Start < l.cursor, queue: q, batch: e.Extent, skip: int(part.Start - e.Start)}
	if span.Redelivered {
		span.End = min(span.End, l.cursor)
		span.Range, span.Returns = q.timesReturned(span.Range)
	}
	span.gate = q.passMark(l, span.Range)
	span.weight = max(int(span.Len())*wireSize(e), leastWeight)
	q.take(e, span.Range)
	q.fastTurns++
	if part.Start >= slowLane || q.fastTurns > 2 {
		q.fastTurns = 0
	}
	c.hold(span, part.Len())
	return span
}

// timesReturned returns the longest start of r whose messages have been requeued
// equally often, and how often.
func (q *Queue) timesReturned(r runs.Range) (runs.Range, uint32) {
	run, ok := q.returned.First(r)
	if !ok {
		return r, 0
	} else if run.Start > r.Start {
		return runs.Range{Start: r.Start, End: run.Start}, 0
	}
	return run.Range, run.Value
}

// requeue makes messages ready again, in their old places, unless they have now
// been returned too often.
func (q *Queue) requeue(r runs.Range) {
	for !r.Empty() {
		part, times := q.timesReturned(r)
		r.Start = part.End
		if q.settings.CountReturns && !q.machine.paused {
			if q.settings.DeliveryLimit != Unlimited && int64(times) >= q.settings.DeliveryLimit {
				q.kill(part, TooManyDeliveries)
				continue
			}
			q.returned.Put(part, times+1)
			q.machine.note(opReturned, q.ID, part.Start, part.Len(), uint64(times+1))
		}
		q.restore(part)
	}
}

func (q *Queue) restore(r runs.Range) {
	q.ready.Add(r)
	for e, part := range q.lane(r.Start).log.Parts(r) {
		q.readyBytes += e.Weigh(part)
	}
}
