package compat

import (
	"maps"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// deadLetterTo adds the arguments that send dead messages straight to a queue.
func deadLetterTo(queue string, args amqp.Table) amqp.Table {
	all := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
	maps.Copy(all, args)
	return all
}

// deadLettering makes a queue, and a classic one that takes its dead messages.
func (c *client) deadLettering(args amqp.Table) (queue, dead string) {
	c.t.Helper()
	dead = c.queue(amqp.Table{"x-queue-type": "classic"})
	return c.queue(deadLetterTo(dead, args)), dead
}

func death(queue, reason string, count int64, exchange string, keys ...any) amqp.Table {
	return amqp.Table{"queue": queue, "reason": reason, "count": count, "exchange": exchange, "routing-keys": keys}
}

// wantDeaths checks the x-death header. Each entry must also have a recent time.
func wantDeaths(t *testing.T, d amqp.Delivery, want ...amqp.Table) {
	t.Helper()
	entries, _ := d.Headers["x-death"].([]any)
	var got []amqp.Table
	for _, e := range entries {
		entry, _ := e.(amqp.Table)
		if at, _ := entry["time"].(time.Time); time.Since(at).Abs() > time.Minute {
			t.Fatalf("no recent time in %#v", e)
		}
		entry = maps.Clone(entry)
		delete(entry, "time")
		got = append(got, entry)
	}
	equal(t, "x-death", got, want)
}

// wantSummary checks the x-first-death-* or x-last-death-* headers.
func wantSummary(t *testing.T, d amqp.Delivery, which, queue, reason, exchange string) {
	t.Helper()
	for suffix, want := range map[string]any{"queue": queue, "reason": reason, "exchange": exchange} {
		name := "x-" + which + "-death-" + suffix
		equal(t, name, d.Headers[name], want)
	}
}

func TestDeadLetterReasons(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		queueType, reason string
		args              amqp.Table
		reject, requeue   bool
	}{
		{queueType: "classic", reason: "rejected", reject: true},
		{queueType: "quorum", reason: "rejected", reject: true},
		{queueType: "classic", reason: "expired", args: amqp.Table{"x-message-ttl": 1}},
		{queueType: "quorum", reason: "expired", args: amqp.Table{"x-message-ttl": 1}},
		{queueType: "classic", reason: "maxlen", args: amqp.Table{"x-max-length": 0}},
		{queueType: "quorum", reason: "maxlen", args: amqp.Table{"x-max-length": 0}},
		{queueType: "quorum", reason: "delivery_limit", args: amqp.Table{"x-delivery-limit": 0}, reject: true, requeue: true},
	} {
		run(t, tc.queueType+" "+tc.reason, func(t *testing.T) {
			c := connect(t)
			c.queueType = tc.queueType
			q, dead := c.deadLettering(tc.args)
			x := c.exchange("direct", nil)
			c.bind(q, "key", x)
			c.publish(x, "key", text("m"))
			if tc.reject {
				must(t, c.get(q).Reject(tc.requeue))
			}
			d := c.drain(dead, "m")[0]
			equal(t, "exchange", d.Exchange, "")
			equal(t, "routing key", d.RoutingKey, dead)
			equal(t, "redelivered", d.Redelivered, false)
			wantDeaths(t, d, death(q, tc.reason, 1, x, "key"))
			wantSummary(t, d, "first", q, tc.reason, x)
			wantSummary(t, d, "last", q, tc.reason, x)
			c.drain(q)
		})
	}
}

func TestDeadLetterKeepsAllPropertiesButExpiration(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q, dead := c.deadLettering(nil)
		want := everyProperty()
		c.publish("", q, want)
		must(t, c.get(q).Reject(false))
		d := c.get(dead)
		entry := death(q, "rejected", 1, "", q)
		entry["original-expiration"] = want.Expiration
		wantDeaths(t, d, entry)
		equal(t, "own header", d.Headers["k"], want.Headers["k"])
		want.Expiration, want.Headers = "", d.Headers
		equal(t, "message", asPublished(d), want)
	})
}

func TestRetryLoopCountsDeaths(t *testing.T) {
	t.Parallel()
	c := connect(t)
	work := queueName(t)
	wait := c.queue(deadLetterTo(work, amqp.Table{"x-message-ttl": 1}))
	must(t, c.declare(work, deadLetterTo(wait, nil)))
	c.send(work, "m")
	for range 3 {
		must(t, c.get(work).Reject(false))
	}
	d := c.get(work)
	wantDeaths(t, d, death(wait, "expired", 3, "", wait), death(work, "rejected", 3, "", work))
	wantSummary(t, d, "first", work, "rejected", "")
	wantSummary(t, d, "last", wait, "expired", "")
}

func TestRepublishedDeathsAreNotCounted(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, dead := c.deadLettering(nil)
	msg := text("m")
	for range 2 {
		c.publish("", q, msg)
		d := c.get(q)
		equal(t, "headers as published", d.Headers, msg.Headers)
		must(t, d.Reject(false))
		d = c.get(dead)
		wantDeaths(t, d, death(q, "rejected", 1, "", q))
		msg = asPublished(d)
	}
}

func TestCycleWithoutARejectIsCut(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.exchange("fanout", nil)
	witness := c.boundQueue(x, "")
	q := c.queue(amqp.Table{"x-dead-letter-exchange": x, "x-message-ttl": 1})
	c.bind(q, "", x)
	s := c.consume(witness)
	c.send(q, "m")
	s.want("m") // only the copy that would loop is dropped
	s.wantNothing()
	c.drain(q)
}

func TestLongerCycleIsCut(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.exchange("fanout", nil)
	second := c.queue(amqp.Table{"x-dead-letter-exchange": x, "x-max-length": 0})
	first := c.queue(deadLetterTo(second, amqp.Table{"x-message-ttl": 1}))
	c.bind(first, "", x)
	s := c.consume(c.boundQueue(x, ""))
	c.send(first, "m")
	wantDeaths(t, s.want("m"), death(second, "maxlen", 1, "", second), death(first, "expired", 1, "", first))
	s.wantNothing()
}

func TestDeadLetterKeepsTheOriginalKeys(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.exchange("direct", nil)
	q := c.queue(amqp.Table{"x-dead-letter-exchange": x})
	copies := []string{c.boundQueue(x, q), c.boundQueue(x, "cc"), c.boundQueue(x, "bcc")}
	c.publish("", q, amqp.Publishing{Headers: amqp.Table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}})
	must(t, c.get(q).Reject(false))
	for _, dead := range copies {
		d := c.get(dead)
		equal(t, "exchange", d.Exchange, x)
		equal(t, "routing key", d.RoutingKey, q)
		equal[any](t, "CC", d.Headers["CC"], []any{"cc"})
		equal(t, "BCC", d.Headers["BCC"], nil)
		wantDeaths(t, d, death(q, "rejected", 1, "", q, "cc"))
	}
}

func TestDeadLetterKeyReplacesCarbonCopies(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.exchange("direct", nil)
	q := c.queue(amqp.Table{"x-dead-letter-exchange": x, "x-dead-letter-routing-key": "dead"})
	dead, copies := c.boundQueue(x, "dead"), c.boundQueue(x, "cc", "bcc")
	c.publish("", q, amqp.Publishing{Headers: amqp.Table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}})
	must(t, c.get(q).Reject(false))
	d := c.get(dead)
	equal[any](t, "CC, which stays but no longer routes", d.Headers["CC"], []any{"cc"})
	wantDeaths(t, d, death(q, "rejected", 1, "", q, "cc"))
	c.drain(copies)
}

func TestDeadLetterExchangeIsLookedUpAtDeath(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := exchangeName(t)
	q := c.queue(amqp.Table{"x-dead-letter-exchange": x})
	c.send(q, "lost", "saved")
	must(t, c.get(q).Reject(false))
	held := c.get(q)
	time.Sleep(quiet) // nothing shows when the first one is gone

	must(t, c.ExchangeDeclare(x, "fanout", false, false, true, false, nil)) // it may be internal
	dead := c.boundQueue(x, "")
	must(t, held.Reject(false))
	c.drain(dead, "saved")
}

func TestDeadLettersKeepTheirOrder(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q, dead := c.deadLettering(nil)
		c.send(q, "purged")
		must(t, errOf(c.QueuePurge(q, false)))
		c.send(q, "a", "b", "c")
		must(t, c.consume(q).want("a", "b", "c").Nack(true, false))
		c.drain(dead, "a", "b", "c")
	})
}

func TestDeliveryLimit(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args       amqp.Table
		deliveries int
	}{
		"set":                         {amqp.Table{"x-delivery-limit": 2}, 3},
		"default with dead-lettering": {nil, 21},
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			c.queueType = "quorum"
			q, dead := c.deadLettering(tc.args)
			c.send(q, "m")
			s := c.consume(q)
			for range tc.deliveries {
				must(t, s.want("m").Reject(true))
			}
			wantDeaths(t, c.get(dead), death(q, "delivery_limit", 1, "", q))
			s.wantNothing()
		})
	}
}
