package compat

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestGet(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q := c.queueWith("a", "b", "c")
		for i, d := range c.drain(q, "a", "b", "c") {
			equal(t, "messages left", int(d.MessageCount), 2-i)
			equal(t, "delivery tag", int(d.DeliveryTag), 1+i)
			equal(t, "redelivered", d.Redelivered, false)
			equal(t, "routing key", d.RoutingKey, q)
		}
	})
}

func TestDeliveryTagsBelongToTheChannel(t *testing.T) {
	t.Parallel()
	c := connect(t)
	equal(t, "tag of a get", c.get(c.queueWith("m")).DeliveryTag, 1)
	equal(t, "tag with auto-ack", c.subscribe(c.queueWith("m"), true, nil).next().DeliveryTag, 2)
	equal(t, "tag of a delivery", c.consume(c.queueWith("m")).next().DeliveryTag, 3)
	equal(t, "tag on another channel", c.sibling().get(c.queueWith("m")).DeliveryTag, 1)
}

func TestGeneratedConsumerTag(t *testing.T) {
	t.Parallel()
	q := connect(t).queueWith("m")
	w := openWire(t, usualTuning)
	w.send(1, basicConsume, reserved, q, "", noBits, sized())
	ok := w.expect(basicConsumeOk)
	tag := ok.string()
	hasPrefix(t, "tag", tag, "amq.ctag-")
	equal(t, "deliver", w.expect(basicDeliver), pack(tag, uint64(1), false, "", q))
}

func TestReusedConsumerTag(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(nil)
	consume := func(c *client) error { return errOf(c.Consume(q, "tag", false, false, false, false, nil)) }
	must(t, consume(c))
	must(t, consume(c.sibling()))
	must(t, c.Cancel("tag", false))
	must(t, consume(c))
	c.refused(consume(c), notAllowed("attempt to reuse consumer tag 'tag'"))
}

func TestConsumeWithoutWaitingAndNoLocal(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queueWith("m")
	deliveries, err := c.Consume(q, "tag", true, false, true, true, nil)
	must(t, err)
	equal(t, "own message, as no-local is ignored", string(receive(t, "a delivery", deliveries).Body), "m")
	must(t, c.Cancel("tag", true))
	c.wantConsumers(q, 0)
}

func TestCancelUnknownConsumer(t *testing.T) {
	t.Parallel()
	w := openWire(t, usualTuning)
	w.send(1, basicCancel, "nobody", noBits)
	equal(t, "cancel-ok", w.expect(basicCancelOk), pack("nobody"))
}

func TestCancelKeepsDeliveriesUnacked(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q, ch := c.queueWith("acked", "held"), c.sibling()
		s := ch.consume(q)
		acked := s.want("acked")
		s.want("held")
		must(t, ch.Cancel(s.tag, false))
		c.send(q, "later")
		c.drain(q, "later")
		must(t, acked.Ack(false))
		must(t, ch.Close())
		c.drain(q, "held")
	})
}

func TestDeletingAQueueCancelsItsConsumers(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q := c.queue(nil)
		cancels := c.NotifyCancel(make(chan string, 1))
		s := c.consume(q)
		must(t, errOf(connect(t).QueueDelete(q, false, false, false)))
		equal(t, "cancelled tag", receive(t, "a cancel", cancels), s.tag)
		must(t, errOf(c.Consume(c.queue(nil), s.tag, false, false, false, false, nil))) // the tag is free again
	})
}

func TestCancelIsSentOnlyToClientsThatAskForIt(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(nil)
	w := openWire(t, usualTuning)
	w.send(1, basicConsume, reserved, q, "tag", noBits, sized())
	w.expect(basicConsumeOk)
	must(t, errOf(c.QueueDelete(q, false, false, false)))
	c.wantQueueExists(q, false)
	w.ping()
}

func TestRoundRobin(t *testing.T) {
	eachQueueType(t, func(_ *testing.T, c *client) {
		q := c.queue(nil)
		first, second, third := c.consume(q), c.consume(q), c.sibling().consume(q)
		c.send(q, "1", "2", "3", "4", "5", "6")
		first.want("1", "4")
		second.want("2", "5")
		third.want("3", "6")
	})
}

func TestConsumerPriorities(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q := c.queue(nil)
		c.prefetch(2)
		low := c.subscribe(q, false, amqp.Table{"x-priority": -1})
		normal := c.consume(q)
		high := c.subscribe(q, false, amqp.Table{"x-priority": 5})
		c.send(q, "1", "2", "3", "4", "5")
		normal.want("3", "4")
		low.want("5")
		must(t, high.want("1", "2").Ack(false))
		c.send(q, "6")
		high.want("6")
	})
}

func TestInvalidConsumerPriority(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(nil)
	c.refused(errOf(c.Consume(q, "", false, false, false, false, amqp.Table{"x-priority": "high"})),
		preconditionFailed(`invalid arg 'x-priority' for queue '%s' in vhost '/': "expected integer, got longstr"`, q))
}

func TestExclusiveConsumer(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(nil)
	inUse := accessRefused("queue '%s' in vhost '/' in exclusive use", q)
	exclusively := func(c *client) error { return errOf(c.Consume(q, "sole", false, true, false, false, nil)) }

	shared, late := c.consume(q), c.sibling()
	late.refused(exclusively(late), inUse)
	must(t, c.Cancel(shared.tag, false))

	must(t, exclusively(c))
	late = c.sibling()
	late.refused(late.tryConsume(q), inUse)
	c.drain(q) // a get is still allowed
	must(t, c.Cancel("sole", false))
	must(t, c.tryConsume(q))
}

func TestSingleActiveConsumer(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q := c.queue(amqp.Table{"x-single-active-consumer": true})
		one, two := c.sibling(), c.sibling()
		first, second, third := one.subscribe(q, true, nil), two.consume(q), c.consume(q)
		if c.queueType == "classic" { // a quorum queue counts only the active one
			c.wantConsumers(q, 3)
		}
		c.send(q, "a", "b")
		first.want("a", "b")

		must(t, one.Cancel(first.tag, false))
		c.send(q, "c", "d")
		second.want("c", "d")

		must(t, two.Close())
		equal(t, "redelivered", third.want("c", "d").Redelivered, true)
	})
}

func TestBusyActiveConsumerIsNotBypassed(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q := c.queue(amqp.Table{"x-single-active-consumer": true})
		c.prefetch(1)
		active, waiting := c.consume(q), c.consume(q)
		c.send(q, "a", "b")
		waiting.wantNothing()
		must(t, active.want("a").Ack(false))
		active.want("b")
	})
}

func TestSingleActiveQueueTakesNoExclusiveConsumer(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(amqp.Table{"x-single-active-consumer": true})
	c.refused(errOf(c.Consume(q, "", false, true, false, false, nil)),
		accessRefused("queue '%s' in vhost '/' in exclusive use", q))
}
