package crash

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/server"
)

// stoppable starts a server that the test itself must close.
func stoppable(t *testing.T, d *disk, set option) (*server.Server, publisher) {
	storage := storageOn(d)
	set(&storage)
	s, err := start(storage)
	succeed(t, err)
	conn, err := dial(s)
	succeed(t, err)
	ch, err := conn.Channel()
	succeed(t, err)
	_, err = ch.QueueDeclare("q", true, false, false, false, nil)
	succeed(t, err)
	return s, publisher{conn, ch, conn.NotifyBlocked(make(chan amqp.Blocking, 8))}
}

func TestCleanStopStoresWhatALowDiskHeldBack(t *testing.T) {
	d := newDisk(vfs.NewCrashableMem(), 0)
	d.leaveFree(64 << 20)
	s, p := stoppable(t, d, func(s *broker.Storage) { s.SegmentSize, s.DiskFreeLimit = 1<<20, 1<<30 })
	bodies := numbered("held", 70, 100<<10) // several rounds' worth
	for _, b := range bodies {
		succeed(t, p.ch.Publish("", "q", false, false, amqp.Publishing{Body: b}))
	}
	succeed(t, p.conn.Close())
	succeed(t, s.Close())
	boot(t, d.synced(), roomy).drain("q", bodies...)
}

func TestStopGivesUpOnAJournalThatCannotGrow(t *testing.T) {
	d := newDisk(vfs.NewCrashableMem(), 0)
	s, p := stoppable(t, d, roomy)
	stuck := make(chan struct{}, 1)
	d.watch(func(o op) error {
		if !opOf("write", journalDir)(o) {
			return nil
		}
		select {
		case stuck <- struct{}{}:
		default:
		}
		return syscall.ENOSPC
	})
	succeed(t, p.ch.Publish("", "q", false, false, amqp.Publishing{}))
	await(t, "the write", stuck)
	if err := await(t, "the stop", inBackground(s.Close)); err == nil || !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
		t.Fatalf("the stop gave error %v", err)
	}
}

func TestTransactionAbandonedOnALowDiskDoesNothing(t *testing.T) {
	d := newDisk(vfs.NewCrashableMem(), 0)
	s, p := stoppable(t, d, roomy)
	succeed(t, p.ch.Publish("", "q", false, false, amqp.Publishing{Body: []byte("input")}))
	input, _, err := p.ch.Get("q", false)
	succeed(t, err)
	succeed(t, p.ch.Tx())
	d.leaveFree(freeLimit - 1)
	probe, err := p.conn.Channel()
	succeed(t, err)
	_, err = probe.QueueDeclare("probe", true, false, false, false, nil)
	succeed(t, err)
	eventually(t, "the disk is low", func() bool {
		succeed(t, probe.Publish("", "probe", false, false, amqp.Publishing{}))
		return len(p.blocking) > 0
	})

	succeed(t, p.ch.Publish("", "q", false, false, amqp.Publishing{Body: []byte("output")}))
	succeed(t, input.Ack(false))
	committed := inBackground(p.ch.TxCommit)
	time.Sleep(100 * time.Millisecond) // for the commit to arrive; if it has not, the outcome is the same
	succeed(t, s.Close())
	if await(t, "the commit's answer", committed) == nil {
		t.Fatal("the transaction was committed on a low disk")
	}
	boot(t, d.synced(), roomy).drain("q", []byte("input"))
}
