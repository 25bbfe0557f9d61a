package compat

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestEveryPublishIsConfirmedAndKeepsItsOrder(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		const n = 200
		q := c.queue(nil)
		confirms := c.NotifyPublish(make(chan amqp.Confirmation, 2*n))
		var bodies []string
		for i := range n {
			bodies = append(bodies, strconv.Itoa(i))
			must(t, c.post("", q, amqp.Publishing{Body: []byte(bodies[i]), DeliveryMode: uint8(1 + i%2)}))
			must(t, c.post("", "missing", text("unroutable")))
		}
		for tag := range uint64(2 * n) {
			equal(t, "confirm", receive(t, "a confirm", confirms), amqp.Confirmation{DeliveryTag: tag + 1, Ack: true})
		}
		c.consume(q).want(bodies...)
	})
}

func TestConfirmsCountFromTheFirstSelect(t *testing.T) {
	t.Parallel()
	w := openWire(t, usualTuning)
	w.write(publishFrame("missing"), contentHeader(0, 0))
	for tag := range uint64(2) {
		w.send(1, confirmSelect, noBits)
		w.expect(confirmSelectOk)
		w.write(publishFrame("missing"), contentHeader(0, 0))
		ack := w.expect(basicAck)
		equal(t, "tag", ack.uint64(), tag+1)
	}
}

func TestReturnComesBeforeTheConfirm(t *testing.T) {
	t.Parallel()
	const noWait, mandatory = true, true
	w := openWire(t, usualTuning)
	w.send(1, confirmSelect, noWait)
	w.send(1, basicPublish, reserved, "", "missing", mandatory)
	w.write(contentHeader(1, 0), contentBody("m"))
	equal(t, "return", w.expect(basicReturn), pack(uint16(amqp.NoRoute), "NO_ROUTE", "", "missing"))
	w.content()
	ack := w.expect(basicAck)
	equal(t, "tag", ack.uint64(), 1)
}

func TestOneConfirmForManyQueues(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.exchange("fanout", nil)
	queues := []string{c.queue(nil), c.queue(amqp.Table{"x-queue-type": "quorum"}), c.exclusiveQueue()}
	for _, q := range queues {
		c.bind(q, "", x)
	}
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, len(queues)))
	c.publish(x, "", amqp.Publishing{DeliveryMode: amqp.Persistent})
	for _, q := range queues {
		c.drain(q, "")
	}
	equal(t, "confirms", len(confirms), 1)
}

func TestDeletingAQueueLeavesNoPublishUnanswered(t *testing.T) {
	t.Parallel()
	const n = 100
	c := connect(t)
	q := c.queue(nil)
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, n))
	for range n {
		must(t, c.post("", q, amqp.Publishing{DeliveryMode: amqp.Persistent}))
	}
	must(t, errOf(c.QueueDelete(q, false, false, false)))
	for range n {
		equal(t, "acked", receive(t, "a confirm", confirms).Ack, true)
	}
}
