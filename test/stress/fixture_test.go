package stress

import (
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/server"
)

// patience is how long a test waits for what must happen.
const patience = 30 * time.Second

// start runs a broker until the test ends, when it must stop cleanly and leave no goroutine.
func start(t *testing.T, storage broker.Storage) (address string) {
	t.Helper()
	storage.Dir = t.TempDir()
	s, err := server.Start(server.Config{AMQP: "127.0.0.1:0", Broker: broker.Options{Storage: storage}})
	check(t, err)
	t.Cleanup(func() {
		check(t, s.Close())
		if !eventually(func() bool { return brokerGoroutines() == "" }) {
			t.Errorf("goroutines outlived the broker:\n%s", brokerGoroutines())
		}
	})
	return s.AMQP
}

func brokerGoroutines() (stacks string) {
	dump := make([]byte, 4<<20)
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		if strings.Contains(stack, "ferry/internal/") {
			stacks += stack + "\n\n"
		}
	}
	return stacks
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// check ends the calling goroutine on an error. Unlike t.Fatal, any goroutine may call it.
func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
		runtime.Goexit()
	}
}

// client is a connection with one channel. Closing its socket drops it without a word.
type client struct {
	*amqp.Channel
	t      *testing.T
	conn   *amqp.Connection
	socket net.Conn
}

func dial(t *testing.T, address string) *client {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	check(t, err)
	return open(t, socket)
}

func open(t *testing.T, socket net.Conn) *client {
	t.Helper()
	c := &client{t: t, socket: socket}
	t.Cleanup(c.drop)
	var err error
	c.conn, err = amqp.Open(socket, amqp.Config{Vhost: "/", SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}})
	check(t, err)
	c.Channel, err = c.conn.Channel()
	check(t, err)
	return c
}

func (c *client) drop() { _ = c.socket.Close() } // it may be closed already

func (c *client) declare(queue string, durable bool, args amqp.Table) {
	c.t.Helper()
	_, err := c.QueueDeclare(queue, durable, false, false, false, args)
	check(c.t, err)
}

func (c *client) consume(queue, tag string) <-chan amqp.Delivery {
	c.t.Helper()
	deliveries, err := c.Consume(queue, tag, false, false, false, false, nil)
	check(c.t, err)
	return deliveries
}

// publish returns nil unless the channel is in confirm mode.
func (c *client) publish(exchange, key string, m amqp.Publishing) *amqp.DeferredConfirmation {
	c.t.Helper()
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, m)
	check(c.t, err)
	return confirm
}
