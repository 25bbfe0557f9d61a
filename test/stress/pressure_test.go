package stress

import (
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferrymq/ferry/internal/broker"
)

var bulk = make([]byte, 128<<10)

func numbered(i int) amqp.Publishing { return amqp.Publishing{MessageId: strconv.Itoa(i), Body: bulk} }

// expectInOrder receives the messages numbered from 0 to count-1.
func expectInOrder(t *testing.T, deliveries <-chan amqp.Delivery, count int) {
	t.Helper()
	for i := range count {
		select {
		case d := <-deliveries:
			if d.MessageId != strconv.Itoa(i) {
				t.Fatalf("got message %q, want %d", d.MessageId, i)
			}
			check(t, d.Ack(false))
		case <-time.After(patience):
			t.Fatalf("message %d of %d never came", i, count)
		}
	}
}

// deafSocket is not read while deaf is locked.
type deafSocket struct {
	net.Conn
	deaf sync.RWMutex
}

func (s *deafSocket) Read(p []byte) (int, error) {
	s.deaf.RLock()
	s.deaf.RUnlock() //nolint:staticcheck // the lock is a gate
	return s.Conn.Read(p)
}

func TestConsumerThatNeverReadsDelaysNoOther(t *testing.T) {
	const count = 160         // several times what the sockets hold
	const queue = "neighbour" // on the stalled queue's shard, and sharing its batches
	address := start(t, broker.Storage{DataShards: 1})
	c := dial(t, address)
	for _, name := range []string{"stalled", queue} {
		c.declare(name, true, nil)
		check(t, c.QueueBind(name, "", "amq.fanout", false, nil))
	}
	socket := dialDeaf(t, address)
	stalled := open(t, socket)
	stalled.consume("stalled", "")
	socket.deaf.Lock()
	defer socket.deaf.Unlock()

	deliveries := c.consume(queue, "")
	for i := range count {
		c.publish("amq.fanout", "", numbered(i))
	}
	expectInOrder(t, deliveries, count)

	// On its own queue it keeps only what is on its way, and gives that back when it goes.
	deliveries = c.consume("stalled", "")
	seen := map[string]bool{}
	for len(seen) < count {
		select {
		case d := <-deliveries:
			if seen[d.MessageId] = true; d.MessageId == strconv.Itoa(count-1) {
				stalled.drop()
			}
		case <-time.After(patience):
			t.Fatalf("only %d of the stalled queue's %d messages came", len(seen), count)
		}
	}
}

func TestPublisherThatOutrunsTheDiskIsSlowedWithoutLoss(t *testing.T) {
	const count = 400 // more than the broker's budget and the sockets hold together
	var disk sync.RWMutex
	fs := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
			disk.RLock()
			defer disk.RUnlock()
		}
		return nil
	}))
	c := dial(t, start(t, broker.Storage{FS: fs}))
	c.declare("q", true, nil)
	check(t, c.Confirm(false))
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, count))

	disk.Lock()
	var sent atomic.Int64
	var publisher sync.WaitGroup
	publisher.Go(func() {
		for i := range count {
			c.publish("", "q", numbered(i))
			sent.Add(1)
		}
	})
	for before := int64(-1); sent.Load() != before; time.Sleep(200 * time.Millisecond) {
		before = sent.Load()
	}
	if sent.Load() == count || len(confirms) > 0 {
		t.Errorf("with no sync finishing, %d of %d messages were taken and %d confirmed", sent.Load(), count, len(confirms))
	}
	disk.Unlock()

	publisher.Wait()
	for range count {
		if confirm := <-confirms; !confirm.Ack {
			t.Fatalf("message %d was not confirmed", confirm.DeliveryTag)
		}
	}
	expectInOrder(t, c.consume("q", ""), count)
}
