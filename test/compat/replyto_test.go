package compat

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const replyTo = "amq.rabbitmq.reply-to"

// replyAddress sends a request and returns the address that its server sees.
func (c *client) replyAddress() string {
	c.t.Helper()
	q := c.queue(nil)
	c.publish("", q, amqp.Publishing{ReplyTo: replyTo})
	return c.get(q).ReplyTo
}

func TestDirectReplyTo(t *testing.T) {
	t.Parallel()
	caller, bystander, server := connect(t), connect(t), connect(t)
	replies, others := caller.subscribe(replyTo, true, nil), bystander.subscribe(replyTo, true, nil)
	address := caller.replyAddress()
	hasPrefix(t, "address", address, replyTo+".")
	equal(t, "address of a second request", caller.replyAddress(), address)

	server.publish("", address, amqp.Publishing{CorrelationId: "7", Body: []byte("first")})
	server.send(address, "second")
	d := replies.want("first")
	equal(t, "correlation id", d.CorrelationId, "7")
	equal(t, "routing key", d.RoutingKey, address)
	replies.want("second")
	others.wantNothing()
}

func TestReplyAddressLastsAsLongAsItsConsumer(t *testing.T) {
	t.Parallel()
	caller, server := connect(t), connect(t)
	replies := caller.subscribe(replyTo, true, nil)
	address := caller.replyAddress()
	equal(t, "queue", server.inspect(address), amqp.Queue{Name: address, Consumers: 1})
	equal(t, "routes", server.routes("", address, nil), true)

	must(t, caller.Cancel(replies.tag, false))
	server.wantQueueExists(address, false)
	server.send(address, "too late")
	caller.subscribe(replyTo, true, nil).wantNothing()
}

func TestReplyPseudoQueueCanBeDeclared(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, err := c.QueueDeclare(replyTo, false, false, false, false, nil)
	must(t, err)
	equal(t, "queue", q, amqp.Queue{Name: replyTo, Consumers: 1})
	equal(t, "passive queue", c.inspect(replyTo), q)
}

func TestDirectReplyToMisuse(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.refused(c.tryConsume(replyTo), preconditionFailed("reply consumer cannot acknowledge"))

	c = c.sibling()
	c.subscribe(replyTo, true, nil)
	other := c.sibling()
	other.refused(other.post("", "q", amqp.Publishing{ReplyTo: replyTo}),
		preconditionFailed("fast reply consumer does not exist"))
	c.refused(errOf(c.Consume(replyTo, "", true, false, false, false, nil)),
		preconditionFailed("reply consumer already set"))
}
