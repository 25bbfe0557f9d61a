package crash

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/server"
)

// node is a running server and a client of it, for tests that follow a script.
type node struct {
	t *testing.T
	*server.Server
	disk *disk
	conn *amqp.Connection
	ch   *amqp.Channel // in confirm mode
	stop func() error
}

type option func(*broker.Storage)

// journalOnly leaves recent work in the journal alone, by putting off checkpoints.
func journalOnly(s *broker.Storage) { s.Tick = time.Hour }

// tryBoot starts a server, and fails the test if that neither succeeds nor fails.
func tryBoot(t *testing.T, d *disk, options ...option) (*node, error) {
	t.Helper()
	storage := storageOn(d)
	for _, set := range options {
		set(&storage)
	}
	n := &node{t: t, disk: d}
	err := await(t, "the start", inBackground(func() (err error) {
		n.Server, err = start(storage)
		return err
	}))
	if err != nil {
		return nil, err
	}
	n.stop = sync.OnceValue(func() error { return await(t, "the stop", inBackground(n.Close)) })
	t.Cleanup(func() { _ = n.stop() })
	n.conn, n.ch = n.connect()
	return n, nil
}

func boot(t *testing.T, files *vfs.MemFS, options ...option) *node {
	t.Helper()
	n, err := tryBoot(t, newDisk(files, 0), options...)
	succeed(t, err)
	return n
}

func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func (n *node) connect() (*amqp.Connection, *amqp.Channel) {
	n.t.Helper()
	conn, err := dial(n.Server)
	succeed(n.t, err)
	n.t.Cleanup(func() { hangUp(conn) })
	ch, err := conn.Channel()
	succeed(n.t, err)
	succeed(n.t, ch.Confirm(false))
	return conn, ch
}

func (n *node) declare(queue string, args amqp.Table) {
	n.t.Helper()
	_, err := n.ch.QueueDeclare(queue, true, false, false, false, args)
	succeed(n.t, err)
}

func (n *node) count(queue string) int {
	n.t.Helper()
	state, err := n.ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	succeed(n.t, err)
	return state.Messages
}

// numbered returns bodies that differ.
func numbered(name string, count, size int) (bodies [][]byte) {
	for i := range count {
		bodies = append(bodies, body(fmt.Sprintf("<%s %d>", name, i), size))
	}
	return bodies
}

func (n *node) offer(ch *amqp.Channel, queue string, body []byte) *amqp.DeferredConfirmation {
	n.t.Helper()
	confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
	succeed(n.t, err)
	return confirm
}

// publish waits for each confirm, so each message has a frame of its own.
func (n *node) publish(queue string, bodies ...[]byte) {
	n.t.Helper()
	for _, body := range bodies {
		if !n.offer(n.ch, queue, body).Wait() {
			n.t.Fatalf("%.20q was not confirmed; the broker's error is %v", body, n.Broker.Err())
		}
	}
}

// drain expects a queue to hold just these messages, and acknowledges them durably.
func (n *node) drain(queue string, want ...[]byte) {
	n.t.Helper()
	if got := n.count(queue); got != len(want) {
		n.t.Fatalf("%s holds %d messages, want %d", queue, got, len(want))
	}
	ch, err := n.conn.Channel()
	succeed(n.t, err)
	deliveries, err := receiveSome(ch, queue, len(want))
	succeed(n.t, err)
	for i, d := range deliveries {
		if !bytes.Equal(d.Body, want[i]) {
			n.t.Fatalf("message %d of %s is %.20q, want %.20q", i, queue, d.Body, want[i])
		}
		succeed(n.t, d.Ack(false))
	}
	succeed(n.t, closeCleanly(ch))
}

// segments returns the journal's files, in order.
func segments(files vfs.FS) []string {
	_, names := walk(files, journalDir)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".log") })
}

// locate finds the newest copy of some bytes in the journal.
func locate(t *testing.T, files vfs.FS, data []byte) (name string, at int) {
	t.Helper()
	all := contents(files)
	for _, name := range slices.Backward(segments(files)) {
		if at := bytes.Index(all[name], data); at >= 0 {
			return name, at
		}
	}
	t.Fatalf("%.20q is not in the journal", data)
	return "", 0
}
