package amqp

import (
	"sync"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

const (
	// A client that asks and does not read stops being read, once this much waits for it.
	backlogBytes   = 8 << 20
	backlogParcels = 1 << 16
)

// output is what waits for the writer, in order. It is guarded by conn.mu.
type output struct {
	frames   []byte
	parcels  []parcel
	finished bool

	wake, drained chan struct{}
}

// parcel is messages to send after frames[:after].
type parcel struct {
	after        int
	channel      *channel
	subscription *subscription // nil in answer to basic.get
	broker.Got
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// queue takes back the frames, with more appended.
func (o *output) queue(frames []byte) {
	if !o.finished {
		o.frames = frames
		signal(o.wake)
	}
}

func (o *output) queueParcel(p parcel) {
	p.after = len(o.frames)
	o.parcels = append(o.parcels, p)
	signal(o.wake)
}

func (o *output) finish(mu *sync.Mutex) {
	mu.Lock()
	defer mu.Unlock()
	o.finished = true
	signal(o.wake)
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
		full := len(c.out.frames) > backlogBytes || len(c.out.parcels) > backlogParcels
		c.mu.Unlock()
		if !full {
			return
		}
		select {
		case <-c.out.drained:
		case <-c.ctx.Done():
			return
		}
	}
}
