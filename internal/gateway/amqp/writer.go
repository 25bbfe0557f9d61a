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
	failed bool // the socket has, so nothing more is encoded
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
		finished = c.out.finished
		c.mu.Unlock()
		signal(c.out.drained)
		if len(parcels) == 0 {
			w.buf = frames
			w.flush()
		} else {
			w.sendParcels(frames, parcels)
		}
		w.buf = nil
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
	if rest := w.buf[w.cut:]; !w.failed && len(w.pieces) > 0 {
		pieces := append(w.pieces, rest)
		_, err = pieces.WriteTo(w.socket)
	} else if !w.failed && len(rest) > 0 {
		_, err = w.socket.Write(rest)
	}
	clear(w.pieces)
	if w.buf, w.pieces, w.cut = w.buf[:0], w.pieces[:0], 0; err != nil {
		w.failed = true
		w.interrupt(fmt.Errorf("cannot write to the client: %w", err))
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
		if w.buf = wire.AppendFrameStart(w.buf, wire.FrameBody, channel, n); n < largePayload {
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
