package amqp

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

// silentBeats is how many half intervals a client may stay silent.
const silentBeats = 4

// pulse counts how long the reader has listened in vain. Time that the reader
// spends waiting for the broker is not held against the client.
type pulse struct {
	missed  atomic.Int32 // negative while the reader is busy
	stopped atomic.Bool
}

func (p *pulse) listening() { p.missed.Store(0) }
func (p *pulse) heard()     { p.missed.Store(-1) }
func (p *pulse) stop()      { p.stopped.Store(true) }

// storing is a session whose waits for the disk are not held against the client.
type storing struct {
	*broker.Session
	pulse *pulse
}

func (s storing) AwaitPublishes() {
	s.pulse.heard()
	defer s.pulse.listening()
	s.Session.AwaitPublishes()
}

// beat sends a heartbeat every half interval, and ends a connection gone silent.
func (c *conn) beat(interval time.Duration) {
	time.AfterFunc(interval/2, func() {
		if c.pulse.stopped.Load() {
			return
		}
		if n := c.pulse.missed.Load(); n >= 0 && c.pulse.missed.CompareAndSwap(n, n+1) && n >= silentBeats {
			c.interrupt(fmt.Errorf("missed heartbeats: nothing received for twice the interval of %v", interval))
			return
		}
		c.mu.Lock()
		c.out.queue(wire.AppendFrame(c.out.frames, wire.FrameHeartbeat, 0, nil))
		c.mu.Unlock()
		c.beat(interval)
	})
}
