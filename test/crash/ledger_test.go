package crash

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"
)

// fact is something that can be true of the broker: that a queue holds a
// message, or one of the things below.
type fact struct {
	name    string
	message int
}

const (
	exists = 0
	bound  = -1 // to its client's fanout exchange
)

func (f fact) String() string {
	switch f.message {
	case exists:
		return f.name
	case bound:
		return "the binding of " + f.name
	}
	return fmt.Sprintf("message %d in %s", f.message, f.name)
}

// change must happen as a whole or not at all.
type change struct{ adds, removes []fact }

// ledger is what one client was told.
type ledger struct {
	facts     map[fact]bool
	doubts    map[*change]bool // asked for, and not yet answered
	delivered map[fact]bool
	bodies    map[int][]byte
	// shut is closed when the server has crashed, and what it says no longer counts.
	shut <-chan struct{}
}

func newLedger() ledger {
	return ledger{facts: map[fact]bool{}, doubts: map[*change]bool{}, delivered: map[fact]bool{}, bodies: map[int][]byte{}}
}

func (l *ledger) clone() ledger {
	return ledger{facts: maps.Clone(l.facts), doubts: maps.Clone(l.doubts), delivered: maps.Clone(l.delivered), bodies: maps.Clone(l.bodies)}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (l *ledger) ask(c change) *change {
	l.doubts[&c] = true
	return &c
}

// told records that changes have happened, or that they never will.
func (l *ledger) told(happened bool, changes ...*change) {
	if closed(l.shut) {
		return
	}
	for _, c := range changes {
		if delete(l.doubts, c); happened {
			l.apply(c)
		}
	}
}

func (l *ledger) apply(c *change) {
	for _, f := range c.adds {
		l.facts[f] = true
	}
	for _, f := range c.removes {
		delete(l.facts, f)
	}
}

// messages returns what is certainly in a queue.
func (l *ledger) messages(queue string) (held []fact) {
	leaving := map[fact]bool{}
	for c := range l.doubts {
		for _, f := range c.removes {
			leaving[f] = true
		}
	}
	for f := range l.facts {
		if f.name == queue && f.message > 0 && !leaving[f] {
			held = append(held, f)
		}
	}
	return held
}

// breach is a broken promise, as opposed to a request that a crash cut short.
type breach string

func (b breach) Error() string { return string(b) }

func breachf(format string, args ...any) error { return breach(fmt.Sprintf(format, args...)) }

// identify says which message a delivery is, and checks it.
func (l *ledger) identify(queue string, d amqp.Delivery) (fact, error) {
	id, err := strconv.Atoi(d.MessageId)
	f := fact{queue, id}
	switch {
	case err != nil || !bytes.Equal(d.Body, l.bodies[id]):
		return f, breachf("%v came with the wrong body", f)
	case l.delivered[f] && !d.Redelivered:
		return f, breachf("%v came again without the redelivered flag", f)
	}
	return f, nil
}

// receive records a delivery from the running server.
func (l *ledger) receive(queue string, d amqp.Delivery) (fact, error) {
	f, err := l.identify(queue, d)
	if err != nil || closed(l.shut) {
		return f, err
	}
	for c := range l.doubts {
		if slices.Contains(c.adds, f) {
			l.told(true, c) // a dead letter, whose move nothing else reports
		}
	}
	if l.delivered[f] = true; !l.facts[f] && !closed(l.shut) {
		return f, breachf("%v was delivered, but was refused, rolled back or removed", f)
	}
	return f, nil
}

// balance settles the doubts by what was found after a recovery, which must then match.
func (l *ledger) balance(found map[fact]bool) error {
	for c := range l.doubts {
		done := 0
		for _, f := range c.adds {
			if found[f] {
				done++
			}
		}
		for _, f := range c.removes {
			if !found[f] {
				done++
			}
		}
		if done == len(c.adds)+len(c.removes) {
			l.apply(c)
		} else if done > 0 {
			return breachf("only a part was done of adding %v and removing %v", c.adds, c.removes)
		}
	}
	clear(l.doubts)
	for f := range l.facts {
		if !found[f] {
			return breachf("%v was acknowledged and is lost", f)
		}
	}
	live := map[int]bool{}
	for f := range found {
		if live[f.message] = true; !l.facts[f] {
			return breachf("%v is there, but was refused, rolled back or removed", f)
		}
	}
	maps.DeleteFunc(l.bodies, func(id int, _ []byte) bool { return !live[id] })
	return nil
}
