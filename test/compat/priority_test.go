package compat

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// sendPriorities publishes one message for each priority, with that as its body.
func (c *client) sendPriorities(queue string, priorities ...uint8) {
	c.t.Helper()
	for _, p := range priorities {
		c.publish("", queue, amqp.Publishing{Priority: p, Body: []byte(strconv.Itoa(int(p)))})
	}
}

func TestPriorityOrder(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(amqp.Table{"x-max-priority": 5})
	c.sendPriorities(q, 0, 1, 5, 3, 200, 6)
	// Priorities above the maximum rank with it, but keep their value.
	equal(t, "priority", c.drain(q, "5", "200", "6", "3", "1", "0")[1].Priority, 200)
}

func TestPlainQueueIgnoresPriorities(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(nil)
	c.sendPriorities(q, 1, 9, 5)
	c.drain(q, "1", "9", "5")
}

func TestPriorityOvertakesARequeuedMessage(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(amqp.Table{"x-max-priority": 9})
	c.sendPriorities(q, 5)
	c.prefetch(1)
	s := c.consume(q)
	held := s.want("5")
	c.sendPriorities(q, 1, 9)
	must(t, held.Reject(true))
	for _, body := range []string{"9", "5", "1"} {
		must(t, s.want(body).Ack(false))
	}
}

func TestOverflowDropsTheHighestPriority(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(amqp.Table{"x-max-priority": 9, "x-max-length": 2})
	c.sendPriorities(q, 1, 9, 5)
	c.drain(q, "5", "1")
}
