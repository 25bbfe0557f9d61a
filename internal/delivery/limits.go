package delivery

import (
	"math"
	"time"

	"github.com/ferrymq/ferry/internal/partition"
	"github.com/ferrymq/ferry/internal/runs"
)

const never = math.MaxInt64

// sweepStep is how many batches one sweep removes before it lets go of the shard.
const sweepStep = 4096

func (q *Queue) deadline(e *partition.Entry) int64 {
	ttl := e.TTL
	if own := q.settings.MessageTTL; own != Unlimited && (ttl == partition.NoTTL || own < ttl) {
		ttl = own
	}
	if ttl == partition.NoTTL {
		return never
	}
	// Stamps are rounded down, so any but a zero TTL lasts a tick longer, not less.
	return e.Stamp + ttl + min(ttl, 1)
}

func (q *Queue) hasExpired(e *partition.Entry) bool {
	deadline := q.deadline(e)
	return deadline != never && deadline <= q.machine.now()
}

// expire removes expired messages from the head of each lane, and sets the timer
// for the next. It reports false if it had to leave some for the timer.
func (q *Queue) expire() (swept bool) {
	if !q.mortal && q.settings.MessageTTL == Unlimited {
		return true // without reading the index
	}
	for rest, budget := runs.Everything, sweepStep; ; {
		e, part := q.head(rest)
		switch {
		case e == nil:
			return true
		case !q.hasExpired(e):
			q.wakeAt(q.deadline(e))
			if part.Start>>laneShift+1 >= uint64(len(q.lanes)) {
				return true
			}
			rest.Start = laneStart(part.Start) + 1<<laneShift
		case budget == 0:
			q.wakeAt(0)
			return false
		default:
			budget--
			q.take(e, part)
			q.kill(part, Expired)
		}
	}
}

// dropExcess removes the oldest messages until the queue is within its limits.
func (q *Queue) dropExcess() {
	for budget := sweepStep; q.settings.exceeds(q.ready.Len(), q.readyBytes); budget-- {
		if budget == 0 {
			q.wakeAt(0)
			return
		}
		e, part := q.head(runs.Everything)
		n := uint64(1)
		for n < part.Len() && q.settings.exceeds(q.ready.Len()-n, q.readyBytes-e.Weigh(part.Prefix(n))) {
			n++
		}
		q.take(e, part.Prefix(n))
		q.kill(part.Prefix(n), OverLength)
	}
}

// refuseExcess takes back those fresh messages that do not fit. Their publisher
// is told once they are durably gone, so a refused message is never delivered.
func (q *Queue) refuseExcess(fresh runs.Range, outcome *Outcome) *Outcome {
	var kept uint64 // counted, or a missing route would let the queue grow for ever
	if q.settings.KeepsDeadLetters {
		kept = q.doomedCount
	}
	if !q.settings.exceeds(kept+q.ready.Len(), q.readyBytes) {
		return outcome
	}
	e, waiting := q.head(fresh)
	if e == nil {
		return outcome
	}
	q.take(e, waiting)
	var refused Result
	for position := waiting.Start; position < waiting.End; position++ {
		one := runs.Of(position, 1)
		if bytes := q.readyBytes + e.Weigh(one); q.settings.exceeds(kept+q.ready.Len()+1, bytes) {
			refused.Refused.Add(runs.Of(position-fresh.Start, 1))
		} else {
			q.ready.Add(one)
			q.readyBytes = bytes
		}
	}
	outcome = outcome.expect()
	gone := func(removal Result) {
		refused.Err = removal.Err
		outcome.finish(refused)
	}
	var removal Group
	for run := range refused.Refused.All() {
		if r := runs.Of(fresh.Start+run.Start, run.Len()); q.settings.Overflow == RefuseAndDeadLetter && q.settings.DeadLetters {
			q.kill(r, OverLength)
		} else {
			removal.Settle(q, r)
		}
	}
	if removal != nil {
		q.machine.Submit(removal, gone)
	} else {
		q.doom(Doomed{Then: gone})
	}
	return outcome
}

// watchIdleness closes a queue that has gone unused for too long, or sets the timer to.
func (q *Queue) watchIdleness() {
	if q.settings.IdleExpiry == Unlimited || len(q.consumers) > 0 {
		return
	}
	if due := q.lastUsed + q.settings.IdleExpiry + 1; due > q.machine.now() {
		q.wakeAt(due)
	} else {
		q.abandon()
	}
}

// wakeAt makes sure that the queue is looked at by a steady time.
func (q *Queue) wakeAt(due int64) {
	if due == never || q.timer != nil && q.timerDue <= due || !q.machine.leading {
		return
	}
	q.stopTimer()
	q.timerDue = due
	delay := time.Duration(max(0, due-q.machine.now())) * time.Millisecond
	q.timer = q.machine.shard.Node().Clock.AfterFunc(delay, func() {
		q.machine.shard.Lock()
		defer q.machine.shard.Unlock()
		q.stopTimer()
		if q.machine.leading && !q.dropped {
			q.serve()
			q.watchIdleness()
		}
	})
}

func (q *Queue) stopTimer() {
	if q.timer != nil {
		q.timer.Stop()
		q.timer = nil
	}
}
