package crash

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp "github.com/rabbitmq/amqp091-go"
)

// failOnce fails one sync. Like Linux, it then drops what that sync was to
// write, and lets further syncs of the file report success.
func failOnce(matches func(op) bool, cause error, failed *atomic.Bool) hook {
	var spoilt op
	return func(o op) error {
		if failed.Load() && o.kind == spoilt.kind && o.path == spoilt.path {
			return errIgnored
		} else if matches(o) && !failed.Swap(true) {
			spoilt = o
			return cause
		}
		return nil
	}
}

func TestASyncThatFailsOnceStopsTheNode(t *testing.T) {
	// A sync can also fail for want of space, and is then no safer to repeat.
	for _, cause := range []error{syscall.EIO, syscall.ENOSPC} {
		for what, matches := range map[string]func(op) bool{
			"the journal":           opOf("sync", "000000000001.log"),
			"a new segment":         opOf("sync", "segment.tmp"),
			"the journal directory": opOf("syncdir", journalDir),
			"a state table":         opOf("sync", ".sst"),
			"the state manifest":    opOf("sync", "MANIFEST"),
			"the state directory":   opOf("syncdir", stateDir),
		} {
			t.Run(what+", "+cause.Error(), func(t *testing.T) {
				t.Parallel()
				// A restart makes the first segment go by its own name.
				first := boot(t, vfs.NewCrashableMem())
				first.declare("probe", nil)
				succeed(t, first.stop())
				n := boot(t, first.disk.synced())
				var failed atomic.Bool
				n.disk.watch(failOnce(matches, cause, &failed))

				// The ledgers stay open, so whatever is confirmed after the failure is audited too.
				h := newHistory(1)
				working := inBackground(func() error { return h.work(n.Server, nil) })
				await(t, "the node to stop itself", n.Broker.Failed())
				confirm, err := n.ch.PublishWithDeferredConfirm("", "probe", false, false, amqp.Publishing{})
				stopErr := n.stop()
				if stopErr == nil || !strings.Contains(stopErr.Error(), cause.Error()) {
					t.Errorf("the node stopped with %v, want %v", stopErr, cause)
				}
				if err == nil && confirm.Wait() {
					t.Error("a publish was confirmed after the failure")
				}
				if broken, ok := errors.AsType[breach](await(t, "the clients", working)); ok {
					t.Fatal(broken)
				}
				succeed(t, audit(n.disk.synced(), h.clients))
			})
		}
	}
}
