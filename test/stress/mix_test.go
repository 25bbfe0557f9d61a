package stress

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	random "math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferrymq/ferry/internal/broker"
)

// dead takes the dead letters of the other audited queues, so no message may vanish.
const dead = "dead"

var audited = map[string]amqp.Table{
	"plain":     {},
	"transient": {},
	"priority":  {"x-max-priority": 5},
	"expiring":  {"x-message-ttl": 10},
	"short":     {"x-max-length": 10},
	"single":    {"x-single-active-consumer": true},
	"quorum":    {"x-queue-type": "quorum", "x-delivery-limit": 2},
}

var sources = slices.Collect(maps.Keys(audited))

func pick[T any](from ...T) T { return from[random.N(len(from))] }

// ledger records what the clients were told, by message id.
type ledger struct {
	promised, rolledBack, acked sync.Map
}

// missing lists the messages that were confirmed or committed, and never acknowledged.
func (l *ledger) missing() (ids []any) {
	for id := range l.promised.Range {
		if _, ok := l.acked.Load(id); !ok {
			ids = append(ids, id)
		}
	}
	return ids
}

func (l *ledger) ack(t *testing.T, d amqp.Delivery) error {
	if len(d.Body) == 0 || strings.ReplaceAll(string(d.Body), d.MessageId, "") != "" {
		t.Errorf("message %s has another's body", d.MessageId)
	}
	l.acked.Store(d.MessageId, true)
	return d.Ack(false)
}

// newMessage returns a message whose body repeats its id.
func newMessage() amqp.Publishing {
	id := rand.Text()
	return amqp.Publishing{
		MessageId: id, Body: []byte(strings.Repeat(id, pick(1, 1, 1, 40, 1500))),
		Priority: random.N[uint8](8), Expiration: pick("", "", "", "5"),
	}
}

func TestNothingConfirmedIsLostAmongCarelessClients(t *testing.T) {
	// Small segments and quick housekeeping bring checkpoints and rewrites into the run.
	address := start(t, broker.Storage{SegmentSize: 1 << 20, Tick: 10 * time.Millisecond})
	c, l := dial(t, address), &ledger{}
	c.declare(dead, true, nil)
	for queue, own := range audited {
		args := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead}
		maps.Copy(args, own)
		c.declare(queue, queue != "transient", args)
		check(t, c.QueueBind(queue, queue, "amq.direct", false, nil))
	}

	var clients sync.WaitGroup
	end := time.Now().Add(2 * time.Second)
	for _, visit := range []func(*client){l.confirm, l.transact, l.consume, l.consume, churn} {
		for range 3 {
			clients.Go(func() {
				for more := true; more; more = time.Now().Before(end) {
					c := dial(t, address)
					visit(c)
					c.drop()
				}
			})
		}
	}
	clients.Wait()

	for _, queue := range append(sources, dead) {
		deliveries := c.consume(queue, "")
		clients.Go(func() {
			for d := range deliveries {
				_ = l.ack(t, d) // the audit may be over, and the connection closed
			}
		})
	}
	if !eventually(func() bool { return len(l.missing()) == 0 }) {
		t.Errorf("confirmed and never received: %v", l.missing())
	}
	check(t, c.conn.Close())
	clients.Wait()
	for id := range l.rolledBack.Range {
		if _, ok := l.acked.Load(id); ok {
			t.Errorf("message %s was rolled back, yet delivered", id)
		}
	}
}

// confirm publishes a burst, and waits for only some of the confirms.
func (l *ledger) confirm(c *client) {
	check(c.t, c.Confirm(false))
	ids, confirms := make([]string, 40), make([]*amqp.DeferredConfirmation, 40)
	for i := range ids {
		m := newMessage()
		ids[i], confirms[i] = m.MessageId, c.publish("amq.direct", pick(sources...), m)
	}
	for i := range pick(len(ids), len(ids)/2) {
		if !confirms[i].Wait() {
			check(c.t, errors.New("a publish was not confirmed"))
		}
		l.promised.Store(ids[i], true)
	}
}

// transact publishes across queues, and moves a message, in each transaction.
func (l *ledger) transact(c *client) {
	check(c.t, c.Tx())
	for range 4 {
		d, got, err := c.Get(pick(sources...), false)
		if check(c.t, err); got {
			c.publish("", dead, amqp.Publishing{MessageId: d.MessageId, Body: d.Body})
			check(c.t, d.Ack(false))
		}
		messages := []amqp.Publishing{newMessage(), newMessage(), newMessage()}
		for _, m := range messages {
			c.publish("amq.direct", pick(sources...), m)
		}
		finish, record := c.TxCommit, &l.promised
		if random.N(3) == 0 {
			finish, record = c.TxRollback, &l.rolledBack
		}
		check(c.t, finish())
		for _, m := range messages {
			record.Store(m.MessageId, true)
		}
	}
}

// consume judges messages from two queues at random, then leaves in one of four ways.
func (l *ledger) consume(c *client) {
	check(c.t, c.Qos(pick(0, 1, 20), 0, pick(false, true)))
	fromSource, fromDead := c.consume(pick(sources...), "source"), c.consume(dead, "dead")
	for leave := time.After(random.N(60 * time.Millisecond)); leave != nil; {
		select {
		case d := <-fromDead:
			check(c.t, l.ack(c.t, d))
		case d := <-fromSource:
			switch random.N(6) {
			case 0, 1:
				check(c.t, d.Nack(false, pick(false, true)))
			case 2: // keep it
			default:
				check(c.t, l.ack(c.t, d))
			}
		case <-leave:
			leave = nil
		}
	}
	cancel := func() error { return c.Cancel("source", false) }
	check(c.t, pick(cancel, c.Close, c.conn.Close, c.socket.Close)())
}

// churn shares the audited queues' batches with queues that others delete under it.
func churn(c *client) {
	queue := fmt.Sprint("churn-", random.N(3))
	_, err := c.QueueDeclare(queue, queue != "churn-0", queue == "churn-1", false, false, nil)
	check(c.t, err)
	if err = c.QueueBind(queue, pick(sources...), "amq.direct", false, nil); err == nil {
		_, err = c.Consume(queue, "", pick(false, true), false, false, false, nil)
	}
	if time.Sleep(random.N(20 * time.Millisecond)); err == nil {
		_, err = pick(
			func() (int, error) { return c.QueuePurge(queue, false) },
			func() (int, error) { return c.QueueDelete(queue, false, false, false) },
		)()
	}
	if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal.Code != amqp.NotFound {
		check(c.t, err)
	}
}
