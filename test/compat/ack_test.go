package compat

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestSettling(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		settle            func(*client) error
		requeued, unacked []string
	}{
		"ack":               {func(c *client) error { return c.Ack(2, false) }, nil, []string{"1", "3"}},
		"ack multiple":      {func(c *client) error { return c.Ack(2, true) }, nil, []string{"3"}},
		"ack all":           {func(c *client) error { return c.Ack(0, true) }, nil, nil},
		"reject":            {func(c *client) error { return c.Reject(2, false) }, nil, []string{"1", "3"}},
		"reject to requeue": {func(c *client) error { return c.Reject(2, true) }, []string{"2"}, []string{"1", "3"}},
		"nack multiple":     {func(c *client) error { return c.Nack(2, true, false) }, nil, []string{"3"}},
		"requeue multiple":  {func(c *client) error { return c.Nack(2, true, true) }, []string{"1", "2"}, []string{"3"}},
		"requeue all":       {func(c *client) error { return c.Nack(0, true, true) }, []string{"1", "2", "3"}, nil},
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			q, ch := c.queueWith("1", "2", "3"), c.sibling()
			for range 3 {
				ch.get(q)
			}
			must(t, tc.settle(ch))
			ch.drain(q, tc.requeued...)
			must(t, ch.Close())
			for _, d := range c.drain(q, tc.unacked...) {
				equal(t, "redelivered", d.Redelivered, true)
			}
		})
	}
}

func TestUnknownDeliveryTag(t *testing.T) {
	t.Parallel()
	// Tag 1 is unacked, 2 was acked and 3 needed no ack.
	for name, tc := range map[string]struct {
		tag    uint64
		settle func(c *client, tag uint64) error
	}{
		"ack":            {9, func(c *client, tag uint64) error { return c.Ack(tag, false) }},
		"ack multiple":   {9, func(c *client, tag uint64) error { return c.Ack(tag, true) }},
		"nack":           {9, func(c *client, tag uint64) error { return c.Nack(tag, false, true) }},
		"reject":         {9, func(c *client, tag uint64) error { return c.Reject(tag, true) }},
		"zero":           {0, func(c *client, tag uint64) error { return c.Ack(tag, false) }},
		"twice":          {2, func(c *client, tag uint64) error { return c.Ack(tag, false) }},
		"twice multiple": {2, func(c *client, tag uint64) error { return c.Ack(tag, true) }},
		"auto-acked":     {3, func(c *client, tag uint64) error { return c.Ack(tag, false) }},
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			q := c.queueWith("1", "2", "3")
			c.get(q)
			must(t, c.get(q).Ack(false))
			c.drain(q, "3")
			c.refused(tc.settle(c, tc.tag), preconditionFailed("unknown delivery tag %d", tc.tag))
			c.sibling().drain(q, "1")
		})
	}
}

func TestAckMultipleSpansQueues(t *testing.T) {
	t.Parallel()
	c := connect(t)
	one, two, ch := c.queueWith("m"), c.queueWith("m"), c.sibling()
	must(t, ch.Ack(0, true)) // harmless with nothing outstanding
	ch.get(one)
	must(t, ch.consume(two).next().Ack(true))
	must(t, ch.Close())
	c.drain(one)
	c.drain(two)
}

func TestAutoAckedMessagesDoNotComeBack(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, ch := c.queueWith("a", "b"), c.sibling()
	ch.subscribe(q, true, nil).want("a", "b")
	must(t, ch.Close())
	c.consume(q).wantNothing()
}

func TestRequeueRestoresTheOriginalOrder(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queueWith("a", "b", "c", "d")
	first, second, third := c.get(q), c.get(q), c.get(q)
	for _, d := range []amqp.Delivery{second, third, first} {
		must(t, d.Reject(true))
	}
	for i, d := range c.drain(q, "a", "b", "c", "d") {
		equal(t, "redelivered", d.Redelivered, i < 3)
		equal(t, "headers", d.Headers, nil)
	}
}

func TestRecover(t *testing.T) {
	t.Parallel()
	const requeue = true
	q := connect(t).queueWith("m")
	w := openWire(t, usualTuning)
	w.send(1, basicGet, reserved, q, noBits)
	w.expect(basicGetOk)
	w.content()

	w.send(1, basicRecover, requeue)
	w.expect(basicRecoverOk)
	w.send(1, basicConsume, reserved, q, "tag", noBits, sized())
	w.expect(basicConsumeOk)
	equal(t, "deliver", w.expect(basicDeliver), pack("tag", uint64(2), true, "", q))
	w.content()

	w.send(1, basicRecoverAsync, requeue)
	equal(t, "deliver", w.expect(basicDeliver), pack("tag", uint64(3), true, "", q))
	w.content()

	w.send(1, basicRecover, !requeue)
	w.refused(notImplemented("requeue=false"))
}

func TestQuorumQueueCountsDeliveries(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(amqp.Table{"x-queue-type": "quorum"})
	c.send(q, "m")
	ch := c.sibling()
	s := ch.consume(q)
	first := s.next()
	equal(t, "headers at first", first.Headers, nil)
	must(t, first.Reject(true))
	equal(t, "headers after a reject", s.next().Headers, amqp.Table{"x-delivery-count": int64(1)})
	must(t, ch.Close())
	equal(t, "headers after a close", c.get(q).Headers, amqp.Table{"x-delivery-count": int64(2)})
}

func TestNoDeliveryLimitByDefault(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		if external && c.queueType == "quorum" {
			t.Skip("RabbitMQ drops the message after 20 returns")
		}
		s := c.consume(c.queueWith("m"))
		for range 30 {
			must(t, s.want("m").Reject(true))
		}
	})
}

func TestLostConsumersMessagesGoToAnother(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q, lost := c.queueWith("a", "b"), connect(t)
		lost.consume(q).want("a", "b")
		s := c.consume(q)
		must(t, lost.conn.Close())
		equal(t, "redelivered", s.want("a", "b").Redelivered, true)
	})
}
