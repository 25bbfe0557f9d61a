package bench

import (
	"crypto/rand"
	"os"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

var body = make([]byte, 100)

// client is a connection with one channel. Any error ends the benchmark.
type client struct {
	*amqp.Channel
	b *testing.B
}

func brokerURL(b *testing.B) string {
	addr := os.Getenv("FERRY_BENCH_AMQP")
	if addr == "" {
		b.Skip("set FERRY_BENCH_AMQP to the host:port of a broker")
	}
	return "amqp://guest:guest@" + addr
}

func connect(b *testing.B) client {
	c := client{b: b}
	conn, err := amqp.Dial(brokerURL(b))
	c.must(err)
	b.Cleanup(func() { c.must(conn.Close()) })
	c.Channel, err = conn.Channel()
	c.must(err)
	return c
}

func (c client) must(err error) {
	if err != nil {
		c.b.Helper()
		c.b.Fatal(err)
	}
}

// queue declares a durable queue that lasts as long as the benchmark.
func (c client) queue(args amqp.Table) string {
	q, err := c.QueueDeclare("bench-"+rand.Text(), true, false, false, false, args)
	c.must(err)
	c.b.Cleanup(func() {
		_, err := c.QueueDelete(q.Name, false, false, false)
		c.must(err)
	})
	return q.Name
}

func (c client) exchange(kind string) string {
	name := "bench-" + rand.Text()
	c.must(c.ExchangeDeclare(name, kind, true, false, false, false, nil))
	c.b.Cleanup(func() { c.must(c.ExchangeDelete(name, false, false)) })
	return name
}

func (c client) consume(queue string, autoAck bool) <-chan amqp.Delivery {
	c.must(c.Qos(1000, 0, false))
	deliveries, err := c.Consume(queue, "", autoAck, false, false, false, nil)
	c.must(err)
	return deliveries
}

func persistent(int) amqp.Publishing {
	return amqp.Publishing{Body: body, DeliveryMode: amqp.Persistent}
}

// publish sends n messages with at most window unconfirmed, and waits for the last confirm.
func (c client) publish(exchange, key string, n, window int, message func(i int) amqp.Publishing) error {
	err := c.Confirm(false)
	open := make([]*amqp.DeferredConfirmation, window)
	for i := 0; i < n+window && err == nil; i++ {
		if oldest := open[i%window]; oldest != nil {
			oldest.Wait()
		}
		if i < n {
			open[i%window], err = c.PublishWithDeferredConfirm(exchange, key, false, false, message(i))
		}
	}
	return err
}

// flow times messages from their publication until they are consumed from a queue.
func (c client) flow(exchange, key, queue string, window int, message func(i int) amqp.Publishing) {
	publisher, deliveries := connect(c.b), c.consume(queue, false)
	published := make(chan error, 1)
	c.b.ResetTimer()
	go func() { published <- publisher.publish(exchange, key, c.b.N, window, message) }()
	for i := 1; i <= c.b.N; i++ {
		if d, ok := <-deliveries; !ok {
			c.b.Fatal("the consumer was closed")
		} else if i%min(window, 100) == 0 || i == c.b.N {
			c.must(d.Ack(true))
		}
	}
	c.must(<-published)
	report(c.b)
}

func report(b *testing.B) {
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "op/s")
}
