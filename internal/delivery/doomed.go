package delivery

import "github.com/ferrymq/ferry/internal/runs"

// Cause is why a message died, in the words of its death record.
type Cause string

// The causes of death.
const (
	Rejected          Cause = "rejected"
	Expired           Cause = "expired"
	OverLength        Cause = "maxlen"
	TooManyDeliveries Cause = "delivery_limit"
)

// Doomed is dead messages that stay open until the host settles them, together
// with their dead letters. With Then set it is instead a call to make once
// everything doomed before it has been settled.
type Doomed struct {
	Span
	Cause Cause
	Then  func(Result)
}

// discard settles messages with the next round.
func (q *Queue) discard(r runs.Range) { q.machine.note(opSettle, q.ID, r.Start, r.Len()) }

// kill disposes of messages that are neither ready nor held.
func (q *Queue) kill(r runs.Range, cause Cause) {
	if !q.settings.DeadLetters {
		q.discard(r)
		return
	}
	q.doomedCount += r.Len()
	if n := len(q.doomed); n > 0 && q.doomed[n-1].Cause == cause && q.doomed[n-1].End == r.Start {
		q.doomed[n-1].End = r.End
	} else {
		q.doom(Doomed{Span: Span{Range: r}, Cause: cause})
	}
}

func (q *Queue) doom(d Doomed) {
	if q.doomed = append(q.doomed, d); len(q.doomed) == 1 {
		q.machine.host.Doomed(q)
	}
}

// TakeDoomed returns the longest doomed, up to about a window of them, ready to
// be read, and says whether more remain.
func (q *Queue) TakeDoomed() (taken []Doomed, more bool) {
	q.machine.shard.Lock()
	defer q.machine.shard.Unlock()
	for load := 0; len(q.doomed) > 0 && load < window; {
		d := &q.doomed[0]
		if d.Then != nil {
			taken = append(taken, *d)
		} else if run, open := q.open.First(d.Range); open {
			e := q.lane(run.Start).log.Find(run.Start)
			span := Span{Range: run.Clip(e.Range), queue: q, batch: e.Extent, skip: int(run.Start - e.Start)}
			taken = append(taken, Doomed{Span: span, Cause: d.Cause})
			load += int(span.Len()) * wireSize(e)
			q.doomedCount -= min(q.doomedCount, span.Len())
			d.Start = span.End
			if !d.Empty() {
				continue
			}
		}
		q.doomed = q.doomed[1:]
	}
	if len(q.doomed) == 0 {
		q.doomed, q.doomedCount = nil, 0
	}
	return taken, q.doomed != nil
}

// AwaitDoomed waits until the messages that have died so far have been settled.
func (q *Queue) AwaitDoomed() error {
	if !q.settings.DeadLetters {
		return nil
	}
	settled := make(chan error, 1)
	q.machine.shard.Lock()
	q.doomed = append(q.doomed, Doomed{Then: func(r Result) { settled <- r.Err }})
	q.machine.host.Doomed(q)
	q.machine.shard.Unlock()
	return <-settled
}

// PutBack returns doomed messages that cannot be settled yet, and reports whether
// it did: a queue that is being deleted takes none back. The host is not told again.
func (q *Queue) PutBack(taken []Doomed) bool {
	q.machine.shard.Lock()
	defer q.machine.shard.Unlock()
	if q.closed {
		return false
	}
	q.doomed = append(taken, q.doomed...)
	for _, d := range taken {
		q.doomedCount += d.Len()
	}
	return true
}
