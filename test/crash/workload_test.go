package crash

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"
)

// client does one thing at a time, to queues of its own, so that its ledger is
// exact. Several run at once, so that their work shares frames and syncs.
type client struct {
	ledger
	rng  *rand.Rand
	last int // message number

	fanout string
	// The queues. The broker spreads them over its shards.
	left, right, ranked, bounded, source, dead, stuck, scratch, transient string

	conn     *amqp.Connection
	ch       *amqp.Channel
	confirms chan amqp.Confirmation
}

func newClient(name string, seed uint64) *client {
	return &client{
		ledger: newLedger(), rng: newRand(seed), fanout: name + ".fanout",
		left: name + ".left", right: name + ".right", ranked: name + ".ranked", bounded: name + ".bounded",
		source: name + ".source", dead: name + ".dead", stuck: name + ".stuck",
		scratch: name + ".scratch", transient: name + ".transient",
	}
}

func (c *client) queues() []string {
	return []string{c.left, c.right, c.ranked, c.bounded, c.dead, c.source, c.stuck, c.scratch, c.transient}
}

func (c *client) pick(queues ...string) string { return queues[c.rng.IntN(len(queues))] }

var errHungUp = errors.New("the server hung up")

// work goes on until the connection fails.
func (c *client) work(conn *amqp.Connection) error {
	steps := []func() error{
		c.publishBurst, c.publishBurst, c.publishBurst, c.consume, c.consume, c.consume,
		c.transact, c.transact, c.getStuck, c.purge, c.rearrange,
	}
	err := c.setUp(conn)
	for err == nil && !closed(c.shut) {
		err = steps[c.rng.IntN(len(steps))]()
	}
	return err
}

// try makes one request, whose success means that the changes are durable.
func (c *client) try(request func() error, changes ...change) error {
	var asked []*change
	for _, change := range changes {
		asked = append(asked, c.ask(change))
	}
	err := request()
	if err == nil {
		c.told(true, asked...)
	}
	return err
}

func adding(facts ...fact) change   { return change{adds: facts} }
func removing(facts ...fact) change { return change{removes: facts} }

func (c *client) setUp(conn *amqp.Connection) (err error) {
	c.conn = conn
	if c.ch, err = conn.Channel(); err != nil {
		return err
	}
	c.confirms = c.ch.NotifyPublish(make(chan amqp.Confirmation, longestBurst))
	if err := c.ch.Confirm(false); err != nil {
		return err
	}
	if f := (fact{c.fanout, exists}); !c.facts[f] {
		err = c.try(func() error { return c.ch.ExchangeDeclare(c.fanout, "fanout", true, false, false, false, nil) }, adding(f))
	}
	for _, queue := range c.queues() {
		if err == nil && queue != c.scratch && !c.facts[fact{queue, exists}] {
			err = c.declare(queue)
		}
	}
	for _, queue := range []string{c.left, c.right, c.ranked, c.transient} {
		if err == nil && !c.facts[fact{queue, bound}] {
			err = c.bind(queue)
		}
	}
	return err
}

func (c *client) declare(queue string) error {
	args := map[string]amqp.Table{
		c.ranked:  {"x-max-priority": 3},
		c.bounded: {"x-max-length": 3, "x-overflow": "reject-publish"},
		c.source:  {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": c.dead},
	}[queue]
	return c.try(func() error {
		_, err := c.ch.QueueDeclare(queue, queue != c.transient, false, false, false, args)
		return err
	}, adding(fact{queue, exists}))
}

func (c *client) bind(queue string) error {
	return c.try(func() error { return c.ch.QueueBind(queue, "", c.fanout, false, nil) }, adding(fact{queue, bound}))
}

// send publishes a message to a queue or to the fanout, and returns its copies.
func (c *client) send(ch *amqp.Channel, to string) (copies []fact, err error) {
	c.last++
	exchange, size := "", c.rng.IntN(3000)
	switch dice := c.rng.IntN(100); {
	case to == c.stuck:
		size = 100
	case dice < 1:
		size += segmentSize
	case dice < 4:
		size += 32 << 10 // written from where it lies, not copied into the frame
	case dice < 30:
		size %= 20
	}
	c.bodies[c.last] = body(fmt.Sprintf("<%s %d>", to, c.last), size)
	for _, queue := range c.queues() {
		if queue == to || to == c.fanout && c.facts[fact{queue, bound}] {
			copies = append(copies, fact{queue, c.last})
		}
	}
	if to == c.fanout {
		exchange = to
	}
	return copies, ch.Publish(exchange, to, false, false, amqp.Publishing{
		MessageId: strconv.Itoa(c.last), Priority: uint8(c.rng.IntN(4)), DeliveryMode: amqp.Persistent, Body: c.bodies[c.last],
	})
}

const longestBurst = 8

func (c *client) publishBurst() error {
	targets := make([]string, 1+c.rng.IntN(longestBurst))
	for i := range targets {
		targets[i] = c.pick(c.fanout, c.left, c.ranked, c.bounded, c.source, c.source)
	}
	return c.publish(targets...)
}

func (c *client) publish(targets ...string) error {
	asked := make([][]*change, len(targets))
	for i, to := range targets {
		copies, err := c.send(c.ch, to)
		for _, f := range copies {
			asked[i] = append(asked[i], c.ask(adding(f))) // only a transaction is atomic across queues
		}
		if err != nil {
			return err
		}
	}
	for _, changes := range asked {
		confirm, open := <-c.confirms
		if !open {
			return errHungUp
		}
		c.told(confirm.Ack, changes...)
	}
	return nil
}

// consume settles messages of the longest queue, so that no backlog grows for
// ever. Only the channel's close says that the acknowledgements are durable.
func (c *client) consume() error {
	queue := c.pick(c.bounded, c.dead, c.source)
	for _, other := range c.queues() {
		if other != c.stuck && len(c.messages(other)) > max(8, len(c.messages(queue))) {
			queue = other
		}
	}
	ch, err := c.conn.Channel()
	if err != nil {
		return err
	}
	count := len(c.messages(queue))
	if queue == c.dead {
		state, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil) // more may have arrived
		if err != nil {
			return err
		}
		count = state.Messages
	}
	deliveries, err := receiveSome(ch, queue, count)
	if err != nil {
		return err
	}
	var acks []*change
	for _, d := range deliveries {
		f, err := c.receive(queue, d)
		switch dice := c.rng.IntN(10); {
		case err != nil:
		case dice == 0:
			err = d.Nack(false, true)
		case dice < 7 && queue == c.source:
			c.ask(change{adds: []fact{{c.dead, f.message}}, removes: []fact{f}})
			err = d.Reject(false)
		default:
			acks = append(acks, c.ask(removing(f)))
			err = d.Ack(false)
		}
		if err != nil {
			return err
		}
	}
	if err = closeCleanly(ch); err == nil {
		c.told(true, acks...)
	}
	return err
}

// closeCleanly succeeds only on the server's answer. Close alone also does on a dead channel.
func closeCleanly(ch *amqp.Channel) error {
	reason := ch.NotifyClose(make(chan *amqp.Error, 1))
	if ch.IsClosed() {
		return errHungUp
	} else if err := ch.Close(); err != nil {
		return err
	} else if err := <-reason; err != nil {
		return err
	}
	return nil
}

// transact acknowledges from one queue and publishes to several.
func (c *client) transact() error {
	ch, err := c.conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.Tx(); err != nil {
		return err
	}
	var tx change
	from := c.pick(c.left, c.right, c.ranked)
	deliveries, err := receiveSome(ch, from, min(3, len(c.messages(from))))
	if err != nil {
		return err
	}
	for _, d := range deliveries {
		f, err := c.receive(from, d)
		if err := errors.Join(err, d.Ack(false)); err != nil {
			return err
		}
		tx.removes = append(tx.removes, f)
	}
	for range 1 + c.rng.IntN(3) {
		copies, err := c.send(ch, c.pick(c.fanout, c.left, c.right, c.source))
		if err != nil {
			return err
		}
		tx.adds = append(tx.adds, copies...)
	}
	if c.rng.IntN(4) == 0 {
		err = ch.TxRollback()
	} else {
		err = c.try(ch.TxCommit, tx)
	}
	return errors.Join(err, ch.Close())
}

// getStuck holds a message and never settles it, so that its segment must be rewritten.
func (c *client) getStuck() error {
	if len(c.messages(c.stuck)) < 5 {
		if err := c.publish(c.stuck); err != nil {
			return err
		}
	}
	d, found, err := c.ch.Get(c.stuck, false)
	if found {
		_, err = c.receive(c.stuck, d)
	}
	return err
}

func (c *client) purge() error {
	queue := c.pick(c.left, c.right, c.ranked, c.transient)
	var changes []change
	for _, f := range c.messages(queue) {
		changes = append(changes, removing(f))
	}
	return c.try(func() error {
		_, err := c.ch.QueuePurge(queue, false)
		return err
	}, changes...)
}

// rearrange declares, binds, unbinds and deletes the scratch queue.
func (c *client) rearrange() error {
	queue, binding := fact{c.scratch, exists}, fact{c.scratch, bound}
	switch {
	case !c.facts[queue]:
		return c.declare(c.scratch)
	case !c.facts[binding]:
		return c.bind(c.scratch)
	case c.rng.IntN(2) == 0:
		return c.try(func() error { return c.ch.QueueUnbind(c.scratch, "", c.fanout, nil) }, removing(binding))
	}
	return c.try(func() error {
		_, err := c.ch.QueueDelete(c.scratch, false, false, false)
		return err
	}, removing(append(c.messages(c.scratch), queue, binding)...))
}
