package amqp

import (
	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
	"github.com/ferrymq/ferry/internal/wake"
)

const (
	// A client that asks and does not read stops being read, once this much waits for it.
	backlogBytes = 8 << 20
	backlogGets  = 1 << 16
)

// output is what waits for the writer, in order. It is guarded by conn.mu.
type output struct {
	frames   []byte
	parcels  []parcel
	gets     int // the parcels that no consumer's window bounds
	finished bool

	wake, progress wake.Signal
}

// parcel is messages to send after frames[:after].
type parcel struct {
	after        int
	channel      *channel
	subscription *subscription // nil in answer to basic.get
	broker.Got
}

// queue takes back the frames, with more appended.
func (o *output) queue(frames []byte) {
	if !o.finished {
		o.frames = frames
		o.wake.Notify()
	}
}

func (o *output) queueParcel(p parcel) {
	p.after = len(o.frames)
	o.parcels = append(o.parcels, p)
	o.wake.Notify()
}

func (c *conn) finishOutput() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.finished = true
	c.out.wake.Notify()
}

// send queues a method.
func (c *conn) send(channel uint16, m wire.Method, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.queue(wire.AppendMethod(c.out.frames, channel, m, args...))
}

func (c *conn) awaitRoom() {
	for {
		c.mu.Lock()
		full := len(c.out.frames) > backlogBytes || c.out.gets > backlogGets
		c.mu.Unlock()
		if !full {
			return
		}
		select {
		case <-c.out.progress:
			c.pulse.listening() // a client that reads is alive
		case <-c.ctx.Done():
			return
		}
	}
}
