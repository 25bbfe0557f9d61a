package bench

import (
	"fmt"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func BenchmarkWindow(b *testing.B) {
	for _, window := range []int{1, 10, 1000} {
		b.Run(strconv.Itoa(window), func(b *testing.B) {
			c := connect(b)
			q := c.queue(nil)
			c.flow("", q, q, window, persistent)
		})
	}
}

func BenchmarkLargeMessage(b *testing.B) {
	c, large := connect(b), amqp.Publishing{Body: make([]byte, 8<<20), DeliveryMode: amqp.Persistent}
	q := c.queue(nil)
	c.flow("", q, q, 2, func(int) amqp.Publishing { return large })
}

func BenchmarkTopicWith2000Bindings(b *testing.B) {
	c := connect(b)
	x, q := c.exchange("topic"), c.queue(nil)
	for i := range 2000 {
		c.must(c.QueueBind(q, fmt.Sprintf("orders.%d.#", i), x, false, nil))
	}
	c.flow(x, "orders.7.paid", q, 1000, persistent)
}

func BenchmarkHeadersWith100Bindings(b *testing.B) {
	c := connect(b)
	x, q := c.exchange("headers"), c.queue(nil)
	for i := range 100 {
		c.must(c.QueueBind(q, "", x, false, amqp.Table{"kind": "order", "shop": i}))
	}
	c.flow(x, "", q, 1000, func(i int) amqp.Publishing {
		m := persistent(i)
		m.Headers = amqp.Table{"kind": "order", "shop": i % 100}
		return m
	})
}

func BenchmarkTenPriorities(b *testing.B) {
	c := connect(b)
	q := c.queue(amqp.Table{"x-max-priority": 9})
	c.flow("", q, q, 1000, func(i int) amqp.Publishing {
		m := persistent(i)
		m.Priority = uint8(i * 7 % 10)
		return m
	})
}

func BenchmarkExpiryToDeadLetters(b *testing.B) {
	c := connect(b)
	dead := c.queue(nil)
	q := c.queue(amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
	c.flow("", q, dead, 1000, func(i int) amqp.Publishing {
		m := persistent(i)
		m.Expiration = strconv.Itoa(i % 7)
		return m
	})
}

func BenchmarkDropHead(b *testing.B) {
	c := connect(b)
	q := c.queue(amqp.Table{"x-max-length": 100})
	b.ResetTimer()
	c.must(c.publish("", q, b.N, 1000, persistent))
	report(b)
}

func BenchmarkTransactionOverTwoQueues(b *testing.B) {
	c := connect(b)
	queues := []string{c.queue(nil), c.queue(nil)}
	c.must(c.Tx())
	for b.Loop() {
		for _, q := range queues {
			c.must(c.Publish("", q, false, false, persistent(0)))
		}
		c.must(c.TxCommit())
	}
	report(b)
}

func BenchmarkGetAndAck(b *testing.B) {
	c := connect(b)
	q := c.queue(nil)
	c.must(c.publish("", q, b.N, 1000, persistent))
	b.ResetTimer()
	for range b.N {
		d, _, err := c.Get(q, false)
		c.must(err)
		c.must(d.Ack(false))
	}
	report(b)
}

func BenchmarkRequeue(b *testing.B) {
	c := connect(b)
	q := c.queue(nil)
	c.must(c.publish("", q, 1000, 1000, persistent))
	deliveries := c.consume(q, false)
	for b.Loop() {
		c.must((<-deliveries).Nack(false, true))
	}
	report(b)
}

func BenchmarkDirectReplyTo(b *testing.B) {
	const replyTo = "amq.rabbitmq.reply-to"
	caller, responder := connect(b), connect(b)
	q, err := responder.QueueDeclare("", false, false, true, false, nil)
	responder.must(err)
	requests, replies := responder.consume(q.Name, true), caller.consume(replyTo, true)
	for b.Loop() {
		caller.must(caller.Publish("", q.Name, false, false, amqp.Publishing{Body: body, ReplyTo: replyTo}))
		responder.must(responder.Publish("", (<-requests).ReplyTo, false, false, amqp.Publishing{Body: body}))
		<-replies
	}
	report(b)
}

func BenchmarkDeclareBindDelete(b *testing.B) {
	c := connect(b)
	for b.Loop() {
		q, err := c.QueueDeclare("", true, false, false, false, nil)
		c.must(err)
		c.must(c.QueueBind(q.Name, q.Name, "amq.direct", false, nil))
		_, err = c.QueueDelete(q.Name, false, false, false)
		c.must(err)
	}
	report(b)
}

func BenchmarkConnectAndClose(b *testing.B) {
	c, url := client{b: b}, brokerURL(b)
	for b.Loop() {
		conn, err := amqp.Dial(url)
		c.must(err)
		_, err = conn.Channel()
		c.must(err)
		c.must(conn.Close())
	}
	report(b)
}
