package compat

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func expiring(body, milliseconds string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Expiration: milliseconds}
}

func TestShorterTTLWins(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		const ttl = 200 * time.Millisecond
		for queueTTL, messageTTL := range map[int]string{200: "600000", 600000: "200"} {
			q, dead := c.deadLettering(amqp.Table{"x-message-ttl": queueTTL})
			start := time.Now()
			c.publish("", q, expiring("m", messageTTL))
			c.drain(dead, "m")
			if took := time.Since(start); took < ttl-time.Millisecond {
				t.Errorf("expired after only %v", took)
			}
			c.drain(q)
		}
	})
}

func TestExpiredMessageBehindALiveOneIsNeverDelivered(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, dead := c.deadLettering(nil)
	c.send(q, "first")
	c.publish("", q, expiring("stale", "1"))
	c.send(q, "last")
	time.Sleep(quiet)
	c.consume(q).want("first", "last")
	c.drain(dead, "stale")
}

func TestZeroTTLDeliversOnlyToAWaitingConsumer(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args       amqp.Table
		expiration string
	}{
		"queue":   {args: amqp.Table{"x-message-ttl": 0}},
		"message": {expiration: "0"},
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			q, dead := c.deadLettering(tc.args)
			c.publish("", q, expiring("no consumer", tc.expiration))
			c.drain(dead, "no consumer")

			c.prefetch(1)
			s := c.consume(q)
			c.publish("", q, expiring("delivered", tc.expiration))
			s.want("delivered")
			c.publish("", q, expiring("busy consumer", tc.expiration))
			c.drain(dead, "busy consumer")
		})
	}
}

func TestUnackedMessageExpiresOnlyOnceRequeued(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, dead := c.deadLettering(amqp.Table{"x-message-ttl": 100})
	s := c.consume(q)
	c.send(q, "m")
	held := s.want("m")
	time.Sleep(2 * quiet)
	c.drain(dead)
	must(t, held.Reject(true))
	c.drain(dead, "m")
	s.wantNothing()
}

func TestUnusedQueueExpiresWithoutDeadLettering(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q, dead := c.deadLettering(amqp.Table{"x-expires": 500})
		// Publishing is not use, so it can watch the queue without renewing it.
		eventually(t, "the queue takes messages", false, func() bool {
			c.offer("", q, true, text("m")) // nacked if the queue goes meanwhile
			return len(c.returns) == 0
		})
		c.wantQueueExists(q, false)
		c.drain(dead)
	})
}

func TestUseRenewsAQueue(t *testing.T) {
	t.Parallel()
	args := amqp.Table{"x-expires": 1000}
	for name, use := range map[string]func(c *client, q string) error{
		"declare": func(c *client, q string) error { return c.declare(q, args) },
		"passive": queueRequests["passive"],
		"get":     queueRequests["get"],
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			x, q := c.exchange("fanout", nil), c.queue(args)
			c.bind(q, "", x)
			for range 15 {
				time.Sleep(100 * time.Millisecond)
				must(t, use(c, q))
			}
			equal(t, "still the queue that was bound", c.routes(x, "", nil), true)
		})
	}
}

func TestConsumerKeepsAQueueAlive(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x, q := c.autoDeleteExchange(), c.queue(amqp.Table{"x-expires": 700})
	s := c.consume(q)
	c.bind(q, "", x)
	time.Sleep(time.Second)
	c.wantConsumers(q, 1)
	must(t, c.Cancel(s.tag, false))
	c.wantExchangeExists(x, false) // looking at the queue would renew it
	c.wantQueueExists(q, false)
}
