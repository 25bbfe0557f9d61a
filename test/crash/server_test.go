package crash

import (
	"encoding/binary"
	"hash/crc32"
	"net"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/server"
)

const (
	// Small and quick, so that a few milliseconds of work roll, reuse and rewrite segments.
	segmentSize = 48 << 10
	tick        = time.Millisecond
	// patience is only ever used up by a failing test.
	patience = 30 * time.Second
)

func storageOn(d *disk) broker.Storage {
	return broker.Storage{Dir: dataDir, FS: d, SegmentSize: segmentSize, Tick: tick, DataShards: 3}
}

func start(storage broker.Storage) (*server.Server, error) {
	return server.Start(server.Config{AMQP: "127.0.0.1:0", Broker: broker.Options{Storage: storage}})
}

// dial returns a connection that breaks once patience is up, so no request can hang.
func dial(s *server.Server) (*amqp.Connection, error) {
	return amqp.DialConfig("amqp://guest:guest@"+s.AMQP, amqp.Config{Dial: func(network, address string) (net.Conn, error) {
		socket, err := net.Dial(network, address)
		if err == nil {
			time.AfterFunc(patience, func() { _ = socket.Close() })
		}
		return socket, err
	}})
}

// hangUp drops a connection without waiting for a server that may be dead.
func hangUp(conn *amqp.Connection) { _ = conn.CloseDeadline(time.Now()) }

// receiveSome takes count messages and leaves them unacknowledged.
func receiveSome(ch *amqp.Channel, queue string, count int) ([]amqp.Delivery, error) {
	if count == 0 {
		return nil, nil
	}
	if err := ch.Qos(count, 0, false); err != nil {
		return nil, err
	}
	stream, err := ch.Consume(queue, queue, false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	var deliveries []amqp.Delivery
	for d := range stream {
		if deliveries = append(deliveries, d); len(deliveries) == count {
			return deliveries, ch.Cancel(queue, false)
		}
	}
	return deliveries, errHungUp
}

// body is a label, which can be searched for on disk, then noise that depends on it.
func body(label string, noise int) []byte {
	rng, b := newRand(uint64(crc32.ChecksumIEEE([]byte(label)))), append(make([]byte, 0, len(label)+noise+8), label...)
	for len(b) < len(label)+noise {
		b = binary.LittleEndian.AppendUint64(b, rng.Uint64())
	}
	return b[:len(label)+noise]
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await[T any](t *testing.T, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(tick) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
