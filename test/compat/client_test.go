package compat

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	brokerAddr string
	// external is set when the broker is not the Ferry in this process.
	external bool
)

func brokerURL() string { return "amqp://guest:guest@" + brokerAddr + "/" }

func uniqueName() string { return "compat-" + rand.Text()[:10] }

// A client is a channel whose helpers fail the test instead of returning errors.
type client struct {
	*amqp.Channel
	t         *testing.T
	conn      *amqp.Connection
	closed    chan *amqp.Error
	returns   chan amqp.Return
	queueType string // the x-queue-type of the queues it makes, if any
}

// connect returns a channel in confirm mode, on a connection of its own.
func connect(t *testing.T) *client {
	t.Helper()
	c := connectPlain(t)
	must(t, c.Confirm(false))
	return c
}

// connectPlain is connect without confirm mode.
func connectPlain(t *testing.T) *client {
	t.Helper()
	conn, err := amqp.Dial(brokerURL())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() }) // many tests end with it closed
	return (&client{t: t, conn: conn}).sibling()
}

// sibling opens a plain channel on the same connection.
func (c *client) sibling() *client {
	c.t.Helper()
	ch, err := c.conn.Channel()
	must(c.t, err)
	return &client{
		Channel:   ch,
		t:         c.t,
		conn:      c.conn,
		closed:    ch.NotifyClose(make(chan *amqp.Error, 1)),
		returns:   ch.NotifyReturn(make(chan amqp.Return, 16)),
		queueType: c.queueType,
	}
}

// eachQueueType runs a test in parallel on classic and on quorum queues.
func eachQueueType(t *testing.T, test func(t *testing.T, c *client)) {
	t.Parallel()
	for _, queueType := range []string{"classic", "quorum"} {
		run(t, queueType, func(t *testing.T) {
			c := connect(t)
			c.queueType = queueType
			test(t, c)
		})
	}
}

// janitor outlives the connections that tests break.
var janitor = sync.OnceValues(func() (*amqp.Connection, error) { return amqp.Dial(brokerURL()) })

func cleanUp(t *testing.T, remove func(*amqp.Channel) error) {
	t.Cleanup(func() {
		conn, err := janitor()
		must(t, err)
		ch, err := conn.Channel()
		must(t, err)
		must(t, remove(ch))
		must(t, ch.Close())
	})
}

// queueName returns a new name, and deletes the queue that has it after the test.
func queueName(t *testing.T) string {
	name := uniqueName()
	cleanUp(t, func(ch *amqp.Channel) error { return errOf(ch.QueueDelete(name, false, false, false)) })
	return name
}

// exchangeName is queueName for an exchange.
func exchangeName(t *testing.T) string {
	name := uniqueName()
	cleanUp(t, func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) })
	return name
}

// declare declares a durable queue.
func (c *client) declare(name string, args amqp.Table) error {
	all := amqp.Table{}
	if c.queueType != "" {
		all["x-queue-type"] = c.queueType
	}
	maps.Copy(all, args)
	return errOf(c.QueueDeclare(name, true, false, false, false, all))
}

func (c *client) queue(args amqp.Table) string {
	c.t.Helper()
	name := queueName(c.t)
	must(c.t, c.declare(name, args))
	return name
}

// queueWith makes a queue that holds the given messages.
func (c *client) queueWith(bodies ...string) string {
	c.t.Helper()
	q := c.queue(nil)
	c.send(q, bodies...)
	return q
}

func (c *client) autoDeleteQueue() string {
	c.t.Helper()
	name := queueName(c.t)
	must(c.t, errOf(c.QueueDeclare(name, true, true, false, false, nil)))
	return name
}

func (c *client) exclusiveQueue() string {
	c.t.Helper()
	q, err := c.QueueDeclare(uniqueName(), false, false, true, false, nil)
	must(c.t, err)
	return q.Name
}

func (c *client) exchange(kind string, args amqp.Table) string {
	c.t.Helper()
	name := exchangeName(c.t)
	must(c.t, c.ExchangeDeclare(name, kind, false, false, false, false, args))
	return name
}

func (c *client) bind(queue, key, exchange string) {
	c.t.Helper()
	must(c.t, c.QueueBind(queue, key, exchange, false, nil))
}

// boundQueue makes a queue with one binding for each key.
func (c *client) boundQueue(exchange string, keys ...string) string {
	c.t.Helper()
	q := c.queue(nil)
	for _, key := range keys {
		c.bind(q, key, exchange)
	}
	return q
}

func text(body string) amqp.Publishing { return amqp.Publishing{Body: []byte(body)} }

// post publishes without waiting.
func (c *client) post(exchange, key string, msg amqp.Publishing) error {
	return c.PublishWithContext(c.t.Context(), exchange, key, false, false, msg)
}

// offer publishes and, in confirm mode, reports whether the broker acked.
func (c *client) offer(exchange, key string, mandatory bool, msg amqp.Publishing) bool {
	c.t.Helper()
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, mandatory, false, msg)
	must(c.t, err)
	if confirm == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	acked, err := confirm.WaitContext(ctx)
	must(c.t, err)
	return acked
}

func (c *client) publish(exchange, key string, msg amqp.Publishing) {
	c.t.Helper()
	equal(c.t, "publish acked", c.offer(exchange, key, false, msg), true)
}

// send publishes straight to a queue.
func (c *client) send(queue string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.publish("", queue, text(body))
	}
}

// routes publishes a mandatory message and reports whether any queue took it.
// It needs confirm mode, where a return comes before the confirm.
func (c *client) routes(exchange, key string, headers amqp.Table) bool {
	c.t.Helper()
	equal(c.t, "publish acked", c.offer(exchange, key, true, amqp.Publishing{Headers: headers}), true)
	select {
	case <-c.returns:
		return false
	default:
		return true
	}
}

// get waits for a message and leaves it unacknowledged.
func (c *client) get(queue string) (d amqp.Delivery) {
	c.t.Helper()
	eventually(c.t, "a message to get", true, func() (ok bool) {
		var err error
		d, ok, err = c.Get(queue, false)
		must(c.t, err)
		return ok
	})
	return d
}

func (c *client) passive(queue string) (amqp.Queue, error) {
	return c.QueueDeclarePassive(queue, false, false, false, false, nil)
}

func (c *client) passiveExchange(exchange string) error {
	return c.ExchangeDeclarePassive(exchange, "direct", false, false, false, false, nil)
}

func (c *client) inspect(queue string) amqp.Queue {
	c.t.Helper()
	q, err := c.passive(queue)
	must(c.t, err)
	return q
}

// wantReady waits until the queue has n messages ready for delivery.
func (c *client) wantReady(queue string, n int) {
	c.t.Helper()
	eventually(c.t, "ready messages", n, func() int { return c.inspect(queue).Messages })
}

func (c *client) wantConsumers(queue string, n int) {
	c.t.Helper()
	eventually(c.t, "consumers", n, func() int { return c.inspect(queue).Consumers })
}

// drain checks that the queue holds exactly these messages, and takes them.
func (c *client) drain(queue string, bodies ...string) []amqp.Delivery {
	c.t.Helper()
	c.wantReady(queue, len(bodies))
	var taken []amqp.Delivery
	for {
		d, ok, err := c.Get(queue, true)
		must(c.t, err)
		if !ok {
			equal(c.t, "queue contents", bodiesOf(taken), bodies)
			return taken
		}
		taken = append(taken, d)
	}
}

func bodiesOf(deliveries []amqp.Delivery) (bodies []string) {
	for _, d := range deliveries {
		bodies = append(bodies, string(d.Body))
	}
	return bodies
}

// found runs a passive declare on a spare channel, since a miss closes it.
func (c *client) found(probe func(spare *client) error) bool {
	c.t.Helper()
	spare := c.sibling()
	err := probe(spare)
	if e, ok := errors.AsType[*amqp.Error](err); ok && e.Code == amqp.NotFound {
		return false
	}
	must(c.t, err)
	must(c.t, spare.Close())
	return true
}

func (c *client) wantQueueExists(queue string, want bool) {
	c.t.Helper()
	eventually(c.t, "queue exists", want, func() bool {
		return c.found(func(spare *client) error { return errOf(spare.passive(queue)) })
	})
}

func (c *client) wantExchangeExists(exchange string, want bool) {
	c.t.Helper()
	eventually(c.t, "exchange exists", want, func() bool {
		return c.found(func(spare *client) error { return spare.passiveExchange(exchange) })
	})
}

func (c *client) prefetch(n int) {
	c.t.Helper()
	must(c.t, c.Qos(n, 0, false))
}

type consumer struct {
	t          *testing.T
	tag        string
	deliveries <-chan amqp.Delivery
}

func (c *client) subscribe(queue string, autoAck bool, args amqp.Table) consumer {
	c.t.Helper()
	tag := uniqueName()
	deliveries, err := c.Consume(queue, tag, autoAck, false, false, false, args)
	must(c.t, err)
	return consumer{c.t, tag, deliveries}
}

// consume starts a consumer that has to acknowledge.
func (c *client) consume(queue string) consumer {
	c.t.Helper()
	return c.subscribe(queue, false, nil)
}

func (c *client) tryConsume(queue string) error {
	return errOf(c.Consume(queue, "", false, false, false, false, nil))
}

func (s consumer) next() amqp.Delivery {
	s.t.Helper()
	return receive(s.t, "a delivery", s.deliveries)
}

// want checks the next deliveries and returns the last.
func (s consumer) want(bodies ...string) (d amqp.Delivery) {
	s.t.Helper()
	for _, body := range bodies {
		d = s.next()
		equal(s.t, "delivery", string(d.Body), body)
	}
	return d
}

func (s consumer) wantNothing() {
	s.t.Helper()
	receiveNothing(s.t, "delivery", s.deliveries)
}
