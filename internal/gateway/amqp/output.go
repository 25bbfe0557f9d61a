package amqp

import (
	"errors"
	"fmt"
	"sync"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
	"github.com/ferrymq/ferry/internal/message"
)

const (
	// writeBytes is how much is encoded before it is written.
	writeBytes = 192 << 10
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

// writer is the writing goroutine's own state.
type writer struct {
	*conn
	buf    []byte
	reader broker.Reader
	failed bool // the socket has, so nothing more is encoded
}

var writeBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, writeBytes+maxFrame+4<<10)) }}

func (c *conn) write() {
	w := writer{conn: c}
	var frames []byte
	var parcels []parcel
	for finished := false; !finished; {
		<-c.out.wake
		c.mu.Lock()
		frames, c.out.frames = c.out.frames, frames[:0]
		parcels, c.out.parcels = c.out.parcels, parcels[:0]
		finished = c.out.finished
		c.mu.Unlock()
		signal(c.out.drained)
		if len(parcels) == 0 {
			w.transmit(frames)
		} else {
			w.sendParcels(frames, parcels)
		}
		if clear(parcels); cap(frames) > writeBytes {
			frames = nil
		}
	}
}

func (w *writer) sendParcels(frames []byte, parcels []parcel) {
	pooled := writeBuffers.Get().(*[]byte)
	defer writeBuffers.Put(pooled)
	w.buf = (*pooled)[:0]
	sent := 0
	for i := range parcels {
		p := &parcels[i]
		w.buf, sent = append(w.buf, frames[sent:p.after]...), p.after
		if err := w.sendParcel(p); err != nil {
			w.log.Error("cannot read a message", "queue", p.QueueName(), "error", err)
			w.interrupt(blame(0, err))
			w.mu.Lock()
			p.channel.closed = true // or later messages would overtake this one
			w.mu.Unlock()
			p.Settle(p.Span.Range, broker.Requeue)
		}
	}
	w.transmit(append(w.buf, frames[sent:]...))
	w.buf = nil
	w.reader.Idle()
}

func (w *writer) transmit(data []byte) {
	if w.failed || len(data) == 0 {
		return
	}
	if _, err := w.socket.Write(data); err != nil {
		w.failed = true
		w.interrupt(fmt.Errorf("cannot write to the client: %w", err))
	}
}

func (w *writer) flushIfFull() {
	if len(w.buf) >= writeBytes {
		w.transmit(w.buf)
		w.buf = w.buf[:0]
	}
}

func (w *writer) sendParcel(p *parcel) error {
	ch := p.channel
	err := w.reader.Open(&p.Span)
	gone := errors.Is(err, broker.ErrQueueGone)
	if err != nil && !gone {
		return err
	}
	tag, open := ch.assignTags(p, !gone && !w.failed)
	if !open || gone || w.failed {
		if open && p.subscription == nil {
			w.buf = wire.AppendMethod(w.buf, ch.id, wire.BasicGetEmpty, "")
		}
		if !w.failed || p.subscription == nil { // a subscriber is about to be released, and would only be given them again
			p.Settle(p.Span.Range, broker.Requeue)
		}
		return nil
	}
	// Before the write, or the client could close on a message that it has, and
	// that was not yet acknowledged on its behalf.
	p.Sent(p.Span)
	var m message.Message
	for end := tag + p.Span.Len(); tag < end; tag++ {
		if err := w.reader.Next(&m); err != nil {
			return err
		}
		if p.subscription != nil {
			w.buf = wire.AppendDeliver(w.buf, ch.id, p.subscription.tag, tag, p.Span.Redelivered, m.Envelope.Address())
		} else {
			w.buf = wire.AppendMethod(w.buf, ch.id, wire.BasicGetOk, tag, p.Span.Redelivered, wire.Raw(m.Envelope.Address()), uint32(p.Left))
		}
		w.appendContent(ch.id, withDeliveryCount(m.Envelope.Properties(), p.Span.Returns), m.Body)
	}
	return nil
}

func (w *writer) appendContent(channel uint16, properties, body []byte) {
	w.buf = wire.AppendContentHeader(w.buf, channel, len(body), properties)
	for len(body) > 0 {
		n := min(len(body), w.frameMax-wire.FrameOverhead)
		w.buf, body = wire.AppendFrame(w.buf, wire.FrameBody, channel, body[:n]), body[n:]
		w.flushIfFull()
	}
	w.flushIfFull()
}

func withDeliveryCount(encoded []byte, returns uint32) []byte {
	if returns == 0 {
		return encoded
	}
	var p message.Properties
	_ = p.Parse(encoded) // it passed when the message was published
	p.Set(message.Headers, p.Headers().With("x-delivery-count", field.Int(int64(returns))))
	return p.AppendTo(nil)
}
