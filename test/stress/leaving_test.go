package stress

import (
	"net"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferrymq/ferry/internal/broker"
)

// However a client leaves, every message that it has not settled comes back, once.

func (c *client) fill(t *testing.T, queue string, count int) {
	for i := range count {
		c.publish("", queue, numbered(i))
	}
	c.awaitReady(t, queue, count)
}

func (c *client) awaitReady(t *testing.T, queue string, want int) {
	t.Helper()
	var q amqp.Queue
	if !eventually(func() bool {
		var err error
		q, err = c.QueueDeclarePassive(queue, true, false, false, false, nil)
		check(t, err)
		return q.Messages == want
	}) {
		t.Fatalf("%d messages are ready, want %d", q.Messages, want)
	}
}

func dialDeaf(t *testing.T, address string) *deafSocket {
	tcp, err := net.Dial("tcp", address)
	check(t, err)
	check(t, tcp.(*net.TCPConn).SetReadBuffer(64<<10))
	return &deafSocket{Conn: tcp}
}

func connectOver(t *testing.T, socket net.Conn, heartbeat time.Duration) *amqp.Connection {
	conn, err := amqp.Open(socket, amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}, Vhost: "/", Heartbeat: heartbeat,
	})
	check(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return conn
}

func TestClosingConnectionHandsNothingToItsOwnChannels(t *testing.T) {
	const count = 20
	address := start(t, broker.Storage{})
	c := dial(t, address)
	c.declare("q", true, amqp.Table{"x-delivery-limit": 1})
	c.fill(t, "q", count)
	conn := connectOver(t, dialDeaf(t, address), 0)
	for i := range 20 {
		ch, err := conn.Channel()
		check(t, err)
		_, err = ch.Consume("q", "", i%2 == 1, false, false, false, nil)
		check(t, err)
	}
	check(t, conn.Close())
	c.awaitReady(t, "q", count)
}

func TestCancelledConsumerThatVanishesGivesBackWhatWasUnsent(t *testing.T) {
	const count = 160
	address := start(t, broker.Storage{})
	c := dial(t, address)
	c.declare("q", true, nil)
	socket := dialDeaf(t, address)
	slow := open(t, socket)
	slow.consume("q", "tag")
	socket.deaf.Lock()
	defer socket.deaf.Unlock()
	for i := range count {
		c.publish("", "q", numbered(i))
	}
	consumers := func() int {
		q, err := c.QueueDeclarePassive("q", true, false, false, false, nil)
		check(t, err)
		return q.Consumers
	}
	consumers() // waits for the publishes
	check(t, slow.Cancel("tag", true))
	if !eventually(func() bool { return consumers() == 0 }) {
		t.Fatal("the consumer was not cancelled")
	}
	slow.drop()
	c.awaitReady(t, "q", count)
}

func TestClientThatStopsReadingMissesItsHeartbeats(t *testing.T) {
	address := start(t, broker.Storage{})
	c := dial(t, address)
	c.declare("q", true, nil)
	c.fill(t, "q", 1)
	socket := dialDeaf(t, address)
	frozen, err := connectOver(t, socket, time.Second).Channel()
	check(t, err)
	_, _, err = frozen.Get("q", false)
	check(t, err)
	socket.deaf.Lock()
	defer socket.deaf.Unlock()
	go func() { // returns pile up until the broker stops reading too
		for i := 0; i < 400 && frozen.Publish("", "nowhere", true, false, numbered(i)) == nil; {
			i++
		}
	}()
	c.awaitReady(t, "q", 1)
}
