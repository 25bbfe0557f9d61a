package crash

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAFewUnackedMessagesDoNotPinTheDisk(t *testing.T) {
	for what, every := range map[string]int{"one at the head": 1000, "one in each segment": 10} {
		t.Run(what, func(t *testing.T) {
			n := boot(t, vfs.NewCrashableMem())
			var bodies, stuck [][]byte
			for i, b := range numbered("payment", 300, 4000) {
				if i%every == 0 {
					b = b[:100]
					stuck = append(stuck, b)
				}
				bodies = append(bodies, b)
			}
			n.declare("q", nil)
			n.publish("q", bodies...)
			if used := n.disk.used(journalDir); used < 20*segmentSize {
				t.Fatalf("the backlog takes only %d bytes", used)
			}

			deliveries, err := receiveSome(n.ch, "q", len(bodies))
			succeed(t, err)
			for i, d := range deliveries {
				if i%every != 0 {
					succeed(t, d.Ack(false))
				}
			}
			// The segment being written, the next, and one that the stuck messages may have to themselves.
			eventually(t, "the space returns", func() bool { return n.disk.used(journalDir) <= 3*segmentSize })
			n.publish("q", []byte("later"))
			boot(t, n.disk.synced()).drain("q", append(stuck, []byte("later"))...)
		})
	}
}

func TestStuckMessagesThatManyQueuesShareDoNotPinTheDisk(t *testing.T) {
	n := boot(t, vfs.NewCrashableMem())
	n.declare("busy", nil)
	for i := range 60 {
		name := fmt.Sprint("copy ", i)
		n.declare(name, nil)
		succeed(t, n.ch.QueueBind(name, "", "amq.fanout", false, nil))
	}
	stuck, passing := numbered("stuck", 10, 500), numbered("passing", 20, 4000)
	for _, b := range stuck {
		succeed(t, n.ch.Publish("amq.fanout", "", false, false, amqp.Publishing{Body: b}))
		n.publish("busy", passing...)
	}
	_, err := n.ch.QueuePurge("busy", false)
	succeed(t, err)
	eventually(t, "the space returns", func() bool { return n.disk.used(journalDir) <= 3*segmentSize })
	after := boot(t, n.disk.synced())
	after.drain("copy 0", stuck...)
	after.drain("copy 59", stuck...)
}
