package amqp

import (
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
	"github.com/ferrymq/ferry/internal/message"
)

const (
	// writeBytes is how much is encoded before it is written.
	writeBytes = 192 << 10
	// largePayload is the size from which a body is written from where it lies.
	largePayload = 16 << 10
)

// writer is the writing goroutine's own state.
type writer struct {
	*conn
	reader broker.Reader
	buf    []byte
	pieces net.Buffers // what precedes buf[cut:]: parts of buf, and bodies in the reader's batch
	cut    int
	// Once anything has failed, nothing more is delivered. The parcels are returned
	// at the end, when the connection's consumers can no longer be given them again.
	failed, socketFailed bool
	unsent               []parcel
}

var writeBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, writeBytes+2*largePayload)) }}

func (c *conn) write() {
	w := writer{conn: c}
	var frames []byte
	var parcels []parcel
	for finished := false; !finished; {
		<-c.out.wake
		c.mu.Lock()
		frames, c.out.frames = c.out.frames, frames[:0]
		parcels, c.out.parcels = c.out.parcels, parcels[:0]
		finished, c.out.gets = c.out.finished, 0
		c.mu.Unlock()
		if len(parcels) == 0 {
			w.buf = frames
			w.flush()
		} else {
			w.sendParcels(frames, parcels)
		}
		w.buf = nil
		clear(parcels)
		if cap(frames) > writeBytes {
			frames = nil
		}
	}
	for _, p := range w.unsent {
		p.Settle(p.Span.Range, broker.Requeue)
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
			w.log.Error("cannot read a message", "queue", p.QueueName, "error", err)
			w.interrupt(blame(0, err))
			w.failed, w.unsent = true, append(w.unsent, *p)
		}
		if len(w.pieces) > 0 {
			w.flush() // before the reader moves on
		}
	}
	w.buf = append(w.buf, frames[sent:]...)
	w.flush()
	w.reader.Idle()
}

func (w *writer) flush() {
	var err error
	if rest := w.buf[w.cut:]; !w.socketFailed && len(w.pieces) > 0 {
		pieces := append(w.pieces, rest)
		_, err = pieces.WriteTo(w.socket)
	} else if !w.socketFailed && len(rest) > 0 {
		_, err = w.socket.Write(rest)
	}
	w.out.progress.Notify()
	clear(w.pieces)
	w.buf, w.pieces, w.cut = w.buf[:0], w.pieces[:0], 0
	if err != nil {
		w.failed, w.socketFailed = true, true
		w.interrupt(fmt.Errorf("cannot write to the client: %w", err))
	}
}

func (w *writer) sendParcel(p *parcel) error {
	if w.failed {
		w.unsent = append(w.unsent, *p)
		return nil
	}
	ch := p.channel
	if err := w.reader.Open(&p.Span); errors.Is(err, broker.ErrQueueGone) {
		w.skip(p)
		return nil
	} else if err != nil {
		return err
	}
	tag := ch.assignTags(p)
	if tag == 0 {
		p.Settle(p.Span.Range, broker.Requeue)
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

// skip gives up messages that have gone with their queue.
func (w *writer) skip(p *parcel) {
	p.Settle(p.Span.Range, broker.Ack)
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.subscription == nil && !p.channel.closed {
		w.buf = wire.AppendMethod(w.buf, p.channel.id, wire.BasicGetEmpty, "")
	}
}

func (w *writer) appendContent(channel uint16, properties, body []byte) {
	w.buf = wire.AppendContentHeader(w.buf, channel, len(body), properties)
	for len(body) > 0 {
		n := min(len(body), w.frameMax-wire.FrameOverhead)
		w.buf = wire.AppendFrameStart(w.buf, wire.FrameBody, channel, n)
		if n < largePayload {
			w.buf = append(w.buf, body[:n]...)
		} else {
			w.pieces, w.cut = append(w.pieces, w.buf[w.cut:], body[:n]), len(w.buf)
		}
		w.buf, body = append(w.buf, wire.FrameEnd), body[n:]
		w.flushIfFull()
	}
	w.flushIfFull()
}

func (w *writer) flushIfFull() {
	if len(w.buf) >= writeBytes {
		w.flush()
	}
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
