package delivery

import (
	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/runs"
	"github.com/ferrymq/ferry/internal/shard"
)

// A message that is not flagged as redelivered has never been delivered, even
// across a crash. So each lane has a durable mark, nothing at or past it is sent,
// and after a restart everything before it counts as delivered.
//
// To keep that sync out of the way, the mark is moved ahead of need, by as many
// messages as the lane has delivered so far, up to maxLead. A crash flags at most
// that many wrongly. When the last consumer leaves, the mark is made exact.
const maxLead = 1 << 15

// marker is the leader's view of a lane's mark.
type marker struct {
	cursor  uint64 // nothing at or past it has been delivered
	granted uint64 // the mark, as far as it is durable
	asked   uint64 // the mark, once all that was proposed is applied
	gate    *gate  // opens when asked is granted
	streak  uint64 // deliveries since the mark was last exact

	retractions int
}

// gate holds back deliveries until their mark is durable.
type gate struct {
	open chan struct{}
	err  error
}

func (g *gate) wait() error {
	if g == nil {
		return nil
	}
	<-g.open
	return g.err
}

// passMark notes a delivery, and returns the gate that it must wait at, if any.
func (q *Queue) passMark(l *lane, r runs.Range) *gate {
	if r.End > l.cursor {
		lead := min(l.streak, maxLead)
		l.cursor, l.streak = r.End, l.streak+r.Len()
		if q.machine.shard.ID != shard.Local && l.cursor+lead/2 > l.asked {
			q.moveMark(l, l.cursor+lead)
		}
	}
	if r.End <= l.granted {
		return nil
	}
	return l.gate
}

func (q *Queue) moveMark(l *lane, mark uint64) {
	g := &gate{open: make(chan struct{})}
	l.asked, l.gate = mark, g
	retractions := l.retractions // a later one voids this grant
	q.machine.shard.Propose(shard.Command{Data: codec.AppendUints(nil, opMark, q.ID, mark)}, func(_ any, err error) {
		g.err = err
		if err == nil {
			q.machine.shard.Lock()
			if l.retractions == retractions {
				l.granted = mark
			}
			q.machine.shard.Unlock()
		}
		close(g.open)
	})
}

func (q *Queue) retractMarks() {
	for l := range q.eachLane {
		if l.asked > l.cursor {
			l.asked, l.granted = l.cursor, min(l.granted, l.cursor)
			l.retractions++
			q.machine.note(opMark, q.ID, l.cursor)
		}
		l.streak = 0
	}
}
