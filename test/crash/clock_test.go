package crash

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/clock"
)

const (
	ttl  = time.Hour
	year = 365 * 24 * time.Hour
)

// jumpyClock is the system's clock, except that time can pass at once and the calendar can be wrong.
type jumpyClock struct {
	clock.Clock
	skipped, wrongBy atomic.Int64
}

func (c *jumpyClock) pass(d time.Duration) { c.skipped.Add(int64(d)) }
func (c *jumpyClock) jump(d time.Duration) { c.wrongBy.Add(int64(d)) }

func (c *jumpyClock) Elapsed() time.Duration {
	return c.Clock.Elapsed() + time.Duration(c.skipped.Load())
}

func (c *jumpyClock) Wall() time.Time {
	return c.Clock.Wall().Add(time.Duration(c.skipped.Load() + c.wrongBy.Load()))
}

func (c *jumpyClock) install(s *broker.Storage) { s.Clock = c }

func newJumpyClock() *jumpyClock { return &jumpyClock{Clock: clock.System} }

func (n *node) publishPerishable() {
	n.t.Helper()
	n.declare("q", amqp.Table{"x-message-ttl": ttl.Milliseconds()})
	n.publish("q", []byte("perishable"))
}

// expectExpiryIn lets time pass, and checks that the message goes neither early nor late.
func (n *node) expectExpiryIn(c *jumpyClock, left time.Duration) {
	n.t.Helper()
	const margin = 5 * time.Minute
	if c.pass(left - margin); n.count("q") != 1 {
		n.t.Fatal("the message expired early")
	}
	if c.pass(2 * margin); n.count("q") != 0 {
		n.t.Fatal("the message did not expire")
	}
}

var jumps = map[string]time.Duration{"forwards": year, "back": -year}

func TestTheWallClockJumpsWhileRunning(t *testing.T) {
	for direction, jump := range jumps {
		t.Run(direction, func(t *testing.T) {
			c := newJumpyClock()
			n := boot(t, vfs.NewCrashableMem(), c.install)
			n.publishPerishable()
			c.jump(jump)
			n.expectExpiryIn(c, ttl)
		})
	}
}

func TestTheWallClockJumpsBeforeAPowerCut(t *testing.T) {
	for direction, jump := range jumps {
		t.Run(direction, func(t *testing.T) {
			c := newJumpyClock()
			n := boot(t, vfs.NewCrashableMem(), c.install)
			n.publishPerishable()
			c.jump(jump)
			c.pass(ttl / 4)
			// The keeper notices the jump at a tick, and saves the clock.
			eventually(t, "a restart would know of the jump", func() bool {
				probe := newJumpyClock()
				probe.jump(jump)
				probe.pass(ttl / 2)
				recovered := boot(t, n.disk.synced(), probe.install)
				defer func() { succeed(t, recovered.stop()) }()
				kept := recovered.count("q") == 1
				probe.pass(ttl/2 + time.Minute)
				return kept && recovered.count("q") == 0
			})
		})
	}
}

// A jump forwards while stopped cannot be told from time spent stopped.
func TestTimeSpentStoppedCounts(t *testing.T) {
	c := newJumpyClock()
	n := boot(t, vfs.NewCrashableMem(), c.install)
	n.publishPerishable()
	succeed(t, n.stop())
	c.pass(ttl / 2)
	boot(t, n.disk.synced(), c.install).expectExpiryIn(c, ttl/2)
}

func TestTheWallClockJumpsBackAcrossARestart(t *testing.T) {
	c := newJumpyClock()
	n := boot(t, vfs.NewCrashableMem(), c.install, journalOnly)
	n.publishPerishable()
	image := n.disk.synced()
	c.jump(-year)
	boot(t, image, c.install).expectExpiryIn(c, ttl)
}

func TestOneShortRunWithTheWallClockFarAhead(t *testing.T) {
	c := newJumpyClock()
	n := boot(t, vfs.NewCrashableMem(), c.install)
	succeed(t, n.stop())
	c.jump(year)
	n = boot(t, n.disk.synced(), c.install, journalOnly)
	n.publishPerishable()
	image := n.disk.synced()
	c.jump(-year)
	boot(t, image, c.install).expectExpiryIn(c, ttl)
}
