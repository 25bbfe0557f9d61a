package crash

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp "github.com/rabbitmq/amqp091-go"
)

// audit recovers a copy of an image and holds it against the clients' ledgers.
func audit(image *vfs.MemFS, clients []*client) (err error) {
	s, err := start(storageOn(newDisk(copyOf(image), 0)))
	if err != nil {
		return breachf("the server does not recover: %v", err)
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	conn, err := dial(s)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	for _, c := range clients {
		a := auditor{client: c, conn: conn, found: map[fact]bool{}}
		if err := a.run(); err != nil {
			return err
		}
	}
	return nil
}

type auditor struct {
	*client
	conn  *amqp.Connection
	ch    *amqp.Channel // holds all that was drained
	scout *amqp.Channel // closed by the server whenever something is not found
	found map[fact]bool
}

func (a *auditor) run() (err error) {
	if a.ch, err = a.conn.Channel(); err != nil {
		return err
	}
	a.forgetTransient()
	for _, queue := range a.queues() {
		var state amqp.Queue
		err := a.lookUp(queue, func() (err error) {
			state, err = a.scout.QueueDeclarePassive(queue, true, false, false, false, nil)
			return err
		})
		if err == nil {
			err = a.drain(queue, state.Messages)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", queue, err)
		}
	}
	err = a.lookUp(a.fanout, func() error {
		return a.scout.ExchangeDeclarePassive(a.fanout, "fanout", true, false, false, false, nil)
	})
	if err == nil && a.found[fact{a.fanout, exists}] {
		err = a.probeBindings()
	}
	if err != nil {
		return err
	}
	return a.balance(a.found)
}

// forgetTransient expects the non-durable queue to be gone, with all it had.
func (a *auditor) forgetTransient() {
	transient := func(f fact) bool { return f.name == a.transient }
	maps.DeleteFunc(a.facts, func(f fact, _ bool) bool { return transient(f) })
	for c := range a.doubts {
		c.adds, c.removes = slices.DeleteFunc(c.adds, transient), slices.DeleteFunc(c.removes, transient)
	}
}

func (a *auditor) lookUp(name string, declarePassive func() error) (err error) {
	if a.scout == nil {
		if a.scout, err = a.conn.Channel(); err != nil {
			return err
		}
	}
	err = declarePassive()
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.NotFound {
		a.scout = nil
		return nil
	}
	a.found[fact{name, exists}] = true
	return err
}

func (a *auditor) drain(queue string, count int) error {
	deliveries, err := receiveSome(a.ch, queue, count)
	if err != nil {
		return breachf("only %d of its %d messages can be read: %v", len(deliveries), count, err)
	}
	var previous amqp.Delivery
	var before fact
	for i, d := range deliveries {
		f, err := a.identify(queue, d)
		inOrder := f.message > before.message || queue == a.dead // which is in order of death
		if queue == a.ranked && i > 0 && d.Priority != previous.Priority {
			inOrder = d.Priority < previous.Priority
		}
		switch {
		case err != nil:
			return err
		case a.found[f]:
			return breachf("%v is there twice", f)
		case !inOrder:
			return breachf("%v comes after %v", f, before)
		}
		a.found[f], previous, before = true, d, f
	}
	return nil
}

// probeBindings sees where a new message goes, which also shows that work resumes.
func (a *auditor) probeBindings() error {
	if err := a.ch.Confirm(false); err != nil {
		return err
	}
	confirm, err := a.ch.PublishWithDeferredConfirm(a.fanout, "", false, false, amqp.Publishing{})
	if err != nil || !confirm.Wait() {
		return breachf("work does not resume: %v", err)
	}
	for _, queue := range a.queues() {
		if !a.found[fact{queue, exists}] {
			continue
		}
		if _, arrived, err := a.ch.Get(queue, true); err != nil {
			return err
		} else if arrived {
			a.found[fact{queue, bound}] = true
		}
	}
	return nil
}
