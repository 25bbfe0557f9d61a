package crash

import (
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferrymq/ferry/internal/broker"
)

// The state database's files do not shrink with the segments, so these tests
// take segments whose reserve, half of one, has room for them.
const (
	roomySegment = 256 << 10
	freeLimit    = 2 * roomySegment
)

func roomy(s *broker.Storage) { s.SegmentSize, s.DiskFreeLimit = roomySegment, freeLimit }

// publisher is a connection of its own, that can be blocked.
type publisher struct {
	conn     *amqp.Connection
	ch       *amqp.Channel
	blocking chan amqp.Blocking
}

func (n *node) publisher() publisher {
	conn, ch := n.connect()
	return publisher{conn, ch, conn.NotifyBlocked(make(chan amqp.Blocking, 1000))}
}

// publishUntilBlocked publishes to q. It returns the bodies that were confirmed, and the one that is held back.
func (n *node) publishUntilBlocked(p publisher) (confirmed [][]byte, held []byte, confirm *amqp.DeferredConfirmation) {
	n.t.Helper()
	for _, body := range numbered("q", 1000, 8000) {
		confirm := n.offer(p.ch, "q", body)
		select {
		case <-p.blocking:
			return confirmed, body, confirm
		case <-confirm.Done():
			if !confirm.Acked() {
				n.t.Fatalf("a publish failed; the broker's error is %v", n.Broker.Err())
			}
			confirmed = append(confirmed, body)
		}
	}
	n.t.Fatal("the publisher was never blocked")
	return nil, nil, nil
}

func TestDiskFullBlocksPublishersUntilConsumersFreeIt(t *testing.T) {
	n := boot(t, vfs.NewCrashableMem(), roomy)
	stock := numbered("stock", 250, 8000)
	n.declare("stock", nil)
	n.declare("q", nil)
	n.publish("stock", stock...)
	n.disk.leaveFree(freeLimit + roomySegment)

	p := n.publisher()
	confirmed, held, confirm := n.publishUntilBlocked(p)
	n.drain("stock", stock...)
	if blocking := await(t, "connection.unblocked", p.blocking); blocking.Active {
		t.Fatal("blocked twice")
	}
	if !confirm.Wait() {
		t.Fatal("the publish that was held back was not confirmed")
	}
	boot(t, n.disk.synced(), roomy).drain("q", append(confirmed, held)...)
}

func TestABlockedPublisherCanClose(t *testing.T) {
	n := boot(t, vfs.NewCrashableMem(), roomy)
	n.declare("q", nil)
	n.disk.leaveFree(freeLimit - 1)
	p := n.publisher()
	n.publishUntilBlocked(p)
	succeed(t, closeCleanly(p.ch))
	succeed(t, p.conn.Close())
}

// Something else takes the last byte, with no warning, just as the server needs it.
func TestDiskFullAtTheWorstMoment(t *testing.T) {
	for what, moment := range map[string]func(op) bool{
		"during an append":              opOf("write", journalDir),
		"while a segment is made":       opOf("create", journalDir),
		"while a checkpoint is written": opOf("write", ".sst"),
		"while a checkpoint is entered": opOf("write", "MANIFEST"),
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			n := boot(t, vfs.NewCrashableMem(), roomy)
			stock := numbered("stock", 400, 8000)
			n.declare("stock", nil)
			n.declare("q", nil)
			n.publish("stock", stock...)
			var filled atomic.Bool
			n.disk.watch(func(o op) error {
				if moment(o) && !filled.Swap(true) {
					n.disk.capacity = sizeOf(n.disk.MemFS, "/")
				}
				return nil
			})

			p := n.publisher()
			confirmed, held, confirm := n.publishUntilBlocked(p)
			n.drain("stock", stock...)
			if !confirm.Wait() {
				t.Fatalf("publishing did not resume; the broker's error is %v", n.Broker.Err())
			}
			boot(t, n.disk.synced(), roomy).drain("q", append(confirmed, held)...)
		})
	}
}

func TestDiskFullDuringRecovery(t *testing.T) {
	first := boot(t, vfs.NewCrashableMem(), roomy)
	stock := numbered("stock", 250, 8000)
	first.declare("stock", nil)
	first.declare("q", nil)
	first.publish("stock", stock...)
	d := newDisk(first.disk.synced(), 0)
	d.leaveFree(0)

	n, err := tryBoot(t, d, roomy)
	succeed(t, err)
	confirmed, held, confirm := n.publishUntilBlocked(n.publisher())
	n.drain("stock", stock...)
	if !confirm.Wait() {
		t.Fatalf("publishing did not resume; the broker's error is %v", n.Broker.Err())
	}
	boot(t, n.disk.synced(), roomy).drain("q", append(confirmed, held)...)
}

// With the reserve already spent, a start cannot work. It must say so and do no harm.
func TestDiskFullWithNoReserveRefusesTheStart(t *testing.T) {
	bodies := numbered("payment", 20, 4000)
	pristine := checkpointed(t, bodies)
	loseFile(pristine, dataDir+"/RESERVE", 0)
	for _, free := range []int64{0, 100, 1000} {
		d := newDisk(copyOf(pristine), 0)
		d.leaveFree(free)
		if _, err := tryBoot(t, d); err == nil || !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
			t.Errorf("with %d bytes free, the start gave error %v", free, err)
		}
		boot(t, d.synced()).drain("q", bodies...)
	}
}
