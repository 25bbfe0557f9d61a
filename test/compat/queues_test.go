package compat

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// queueRequests are the requests that need an existing queue.
var queueRequests = map[string]func(c *client, q string) error{
	"passive": func(c *client, q string) error { return errOf(c.passive(q)) },
	"purge":   func(c *client, q string) error { return errOf(c.QueuePurge(q, false)) },
	"bind":    func(c *client, q string) error { return c.QueueBind(q, "k", "amq.direct", false, nil) },
	"consume": (*client).tryConsume,
	"get": func(c *client, q string) error {
		_, _, err := c.Get(q, false)
		return err
	},
}

func locked(q string) refusal {
	return resourceLocked("cannot obtain exclusive access to locked queue '%s' in vhost '/'. "+
		"It could be originally declared on another connection or the exclusive property value "+
		"does not match that of the original declaration.", q)
}

func TestMissingQueue(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for _, request := range queueRequests {
		ch := c.sibling()
		ch.refused(request(ch, "missing"), noQueue("missing"))
	}
	deleted, err := c.QueueDelete("missing", true, true, false)
	must(t, err)
	equal(t, "messages deleted", deleted, 0)
}

func TestServerNamedQueue(t *testing.T) {
	t.Parallel()
	c := connect(t)
	first, err := c.QueueDeclare("", false, false, true, false, nil)
	must(t, err)
	second, err := c.QueueDeclare("", false, false, true, false, nil)
	must(t, err)
	hasPrefix(t, "name", first.Name, "amq.gen-")
	equal(t, "length of the name", len(first.Name), 30)
	equal(t, "names differ", first.Name != second.Name, true)
	c.send(first.Name, "m")
	c.drain(first.Name, "m")
	// Unlike an exchange, a queue cannot be redeclared under a reserved name.
	c.refused(errOf(c.QueueDeclare(first.Name, false, false, true, false, nil)),
		accessRefused("queue name '%s' contains reserved prefix 'amq.*'", first.Name))
}

func TestReservedQueueName(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.refused(c.declare("amq.mine", nil), accessRefused("queue name 'amq.mine' contains reserved prefix 'amq.*'"))
}

func TestUnusualQueueNames(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for _, suffix := range []string{" ../a/b:*#", "-очередь-队列", strings.Repeat("n", 238)} {
		name := uniqueName() + suffix
		must(t, errOf(c.QueueDeclare(name, false, false, true, false, nil)))
		c.send(name, "m")
		c.drain(name, "m")
	}
}

func TestLineBreaksAreStrippedFromNames(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, x := queueName(t), exchangeName(t)
	must(t, c.declare(q+"\r\n", nil))
	must(t, c.ExchangeDeclare("\n"+x, "direct", false, false, false, false, nil))
	must(t, c.QueueBind(q+"\n", "k", x+"\r", false, nil))
	c.publish(x, "k", text("m"))
	c.drain(q, "m")
}

func TestDeclareCountsReadyMessagesAndConsumers(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queueWith("a", "b", "c")
	c.prefetch(1)
	c.consume(q).want("a")
	got, err := c.QueueDeclare(q, true, false, false, false, nil)
	must(t, err)
	equal(t, "queue", got, amqp.Queue{Name: q, Messages: 2, Consumers: 1})
}

// Test suites often publish and then count, with no confirm in between.
func TestQueueRequestsSeeEarlierPublishes(t *testing.T) {
	t.Parallel()
	c := connectPlain(t)
	q := c.queueWith("a")
	_, ok, err := c.Get(q, true)
	must(t, err)
	equal(t, "got a message", ok, true)

	c.send(q, "b", "c")
	purged, err := c.QueuePurge(q, false)
	must(t, err)
	equal(t, "purged", purged, 2)

	c.send(q, "d")
	deleted, err := c.QueueDelete(q, false, false, false)
	must(t, err)
	equal(t, "deleted", deleted, 1)
}

func TestQueueFlagEquivalence(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(nil)
	c.refused(errOf(c.QueueDeclare(q, false, false, false, false, nil)), inequivalent("durable", "queue", q, "'false'", "'true'"))
	c = c.sibling()
	c.refused(errOf(c.QueueDeclare(q, true, true, false, false, nil)), inequivalent("auto_delete", "queue", q, "'true'", "'false'"))
	c = c.sibling()
	c.refused(errOf(c.QueueDeclare(q, true, false, true, false, nil)), locked(q))
}

func TestExclusiveQueueIsLockedToItsConnection(t *testing.T) {
	t.Parallel()
	owner, other := connect(t), connect(t)
	q := owner.exclusiveQueue()
	for _, request := range queueRequests {
		must(t, request(owner.sibling(), q))
		ch := other.sibling()
		ch.refused(request(ch, q), locked(q))
	}
	for _, request := range []func(*client) error{
		func(c *client) error { return errOf(c.QueueDeclare(q, false, false, true, false, nil)) },
		func(c *client) error { return errOf(c.QueueDelete(q, false, false, false)) },
		func(c *client) error { return c.QueueUnbind(q, "k", "amq.direct", nil) },
	} {
		ch := other.sibling()
		ch.refused(request(ch), locked(q))
	}
	equal(t, "others can publish to it", other.routes("", q, nil), true)
	owner.refused(errOf(owner.QueueDeclare(q, false, false, false, false, nil)), locked(q))
}

func TestExclusiveQueueEndsWithItsConnection(t *testing.T) {
	t.Parallel()
	owner, other := connect(t), connect(t)
	q := owner.exclusiveQueue()
	must(t, owner.Close())
	owner.sibling().wantQueueExists(q, true)
	must(t, owner.conn.Close())
	other.refused(errOf(other.passive(q)), noQueue(q)) // gone by the time of close-ok
}

func TestLostConnectionReleasesEverything(t *testing.T) {
	t.Parallel()
	const exclusive uint8 = 1 << 2
	c := connect(t)
	shared, private := c.queueWith("m"), uniqueName()
	w := openWire(t, usualTuning)
	w.send(1, queueDeclare, reserved, private, exclusive, sized())
	w.expect(queueDeclareOk)
	w.send(1, basicGet, reserved, shared, noBits)
	w.expect(basicGetOk)
	must(t, w.conn.Close())

	equal(t, "redelivered", c.get(shared).Redelivered, true)
	eventually(t, "the exclusive queue takes messages", false, func() bool {
		c.offer("", private, true, text("m")) // nacked if the queue goes meanwhile
		return len(c.returns) == 0
	})
}

func TestAutoDeleteQueueGoesWithItsLastConsumer(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.autoDeleteQueue()
	getter := c.sibling()
	c.send(q, "m")
	getter.get(q)
	must(t, getter.Close())
	c.wantQueueExists(q, true)

	last := c.sibling()
	last.consume(q)
	must(t, c.Cancel(c.consume(q).tag, false))
	c.wantQueueExists(q, true)
	must(t, last.Close())
	c.wantQueueExists(q, false)
}

func TestPurgeSparesUnackedMessages(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q := c.queueWith("a", "b", "c")
		held := c.get(q)
		purged, err := c.QueuePurge(q, false)
		must(t, err)
		equal(t, "purged", purged, 2)
		must(t, held.Reject(true))
		c.drain(q, "a")
	})
}

func TestDeletedQueueLeavesNothingBehind(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		x := c.exchange("fanout", nil)
		q := c.boundQueue(x, "")
		c.send(q, "a", "b", "c")
		held := c.get(q)
		deleted, err := c.QueueDelete(q, false, false, false)
		must(t, err)
		equal(t, "ready messages deleted", deleted, 2)
		must(t, held.Ack(false)) // its tag stays valid

		must(t, c.declare(q, nil))
		equal(t, "routes by the old binding", c.routes(x, "", nil), false)
		c.drain(q)
	})
}

func TestConditionalDelete(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queueWith("m")
	ch := c.sibling()
	ch.refused(errOf(ch.QueueDelete(q, false, true, false)), preconditionFailed("queue '%s' in vhost '/' not empty", q))

	s := c.consume(q)
	s.want("m")
	ch = c.sibling()
	ch.refused(errOf(ch.QueueDelete(q, true, false, false)), preconditionFailed("queue '%s' in vhost '/' in use", q))

	// The unacked message does not count against if-empty.
	must(t, c.Cancel(s.tag, false))
	must(t, errOf(c.QueueDelete(q, true, true, false)))
	c.wantQueueExists(q, false)
}

func TestEmptyNameMeansLastDeclaredQueue(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x, q := c.exchange("direct", nil), c.queue(nil)
	c.queue(nil)
	c.inspect(q) // a passive declare counts too

	c.bind("", "", x) // and the empty key means its name
	c.publish(x, q, text("m"))
	equal(t, "body", string(c.get("").Body), "m")
	must(t, c.QueueUnbind("", "", x, nil))
	equal(t, "routes after the unbind", c.routes(x, q, nil), false)

	c.send(q, "purged")
	must(t, errOf(c.QueuePurge("", false)))
	c.send(q, "kept")
	c.consume("").want("kept")
	must(t, errOf(c.QueueDelete("", false, false, false)))
	c.wantQueueExists(q, false)
}

func TestEmptyNameWithNoDeclaredQueue(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.queue(nil)
	for name, request := range queueRequests {
		want := notFound("no previously declared queue")
		if name == "passive" {
			want = noQueue("")
		}
		ch := c.sibling()
		ch.refused(request(ch, ""), want)
	}
}

func TestDeleteIsAnsweredBeforeItCancelsTheChannelsOwnConsumer(t *testing.T) {
	t.Parallel()
	const queueDelete, queueDeleteOk method = 50<<16 | 40, 50<<16 | 41
	const consume, consumeOk, cancel method = 60<<16 | 20, 60<<16 | 21, 60<<16 | 30
	q := connect(t).queue(nil)
	w := startWire(t)
	properties := sized(field("capabilities", 'F', sized(field("consumer_cancel_notify", 't', uint8(1)))))
	w.send(0, connectionStartOk, properties, "PLAIN", longString(guestLogin), "en_US")
	w.expect(connectionTune)
	w.send(0, connectionTuneOk, usualTuning.ChannelMax, usualTuning.FrameMax, uint16(0))
	w.send(0, connectionOpen, "/", "", noBits)
	w.expect(connectionOpenOk)
	w.openChannel(1)
	w.send(1, consume, reserved, q, "tag", noBits, sized())
	w.expect(consumeOk)
	w.send(1, queueDelete, reserved, q, noBits)
	w.expect(queueDeleteOk)
	w.expect(cancel)
}
