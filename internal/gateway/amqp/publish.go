package amqp

import (
	"cmp"
	"encoding/binary"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
	"github.com/ferrymq/ferry/internal/message"
)

// incoming is a message whose frames are arriving.
type incoming struct {
	expect    byte // the next frame's type, or zero between messages
	mandatory bool
	envelope  message.Envelope
	size      int
	body      []byte // used only if the body spans frames
}

func (ch *channel) beginPublish(args *wire.Args) error {
	_, exchange, key, bits := args.Uint16(), args.ShortBytes(), args.ShortBytes(), args.Bits()
	if err := complete(args); err != nil {
		return err
	} else if bits.Has(1) {
		return refuse(wire.NotImplemented, "immediate=true")
	}
	in := &ch.incoming
	in.expect, in.mandatory = wire.FrameHeader, bits.Has(0)
	in.envelope = message.AppendAddress(in.envelope[:0], exchange, key)
	return nil
}

func (ch *channel) handleContent(f *wire.Frame) error {
	in := &ch.incoming
	switch {
	case f.Type != in.expect && in.expect == wire.FrameHeader:
		return refuse(wire.UnexpectedFrame, "expected content header for class 60, got non content header frame instead")
	case f.Type != in.expect:
		return refuse(wire.UnexpectedFrame, "expected content body, got non content body frame instead")
	case f.Type == wire.FrameHeader:
		return ch.handleContentHeader(f)
	case len(in.body)+len(f.Payload) > in.size:
		return refuse(wire.FrameError, "content body is longer than the %d bytes that its header declared", in.size)
	case len(f.Payload) == in.size:
		return ch.publish(f.Payload)
	}
	// Memory follows the bytes that arrive, not the size that was declared.
	if need := len(in.body) + len(f.Payload); need > cap(in.body) {
		outgrown := in.body
		in.body = append(pool.Get(min(in.size, 8*need))[:0], outgrown...)
		pool.Put(outgrown)
	}
	in.body = append(in.body, f.Payload...)
	ch.conn.unfinished += len(f.Payload)
	if len(in.body) < in.size {
		return ch.conn.checkUnfinished()
	}
	return ch.publish(in.body)
}

func (c *conn) checkUnfinished() error {
	if limit := 2 * max(c.server.broker.MaxMessageSize(), broker.DefaultMaxMessageSize); c.unfinished > limit {
		return refuse(wire.PreconditionFailed, "the connection's unfinished messages and transactions exceed %d bytes", limit)
	}
	return nil
}

func (ch *channel) handleContentHeader(f *wire.Frame) error {
	size, properties, err := f.ContentHeader()
	if err != nil {
		if len(f.Payload) >= 2 && binary.BigEndian.Uint16(f.Payload) != wire.BasicPublish.Class() {
			return refuse(wire.UnexpectedFrame, "expected content header for class 60, got one for class %d instead", binary.BigEndian.Uint16(f.Payload))
		}
		return refuse(wire.FrameError, "%v", err)
	}
	if limit := ch.conn.server.broker.MaxMessageSize(); size > uint64(limit) {
		return refuse(wire.PreconditionFailed, "message size %d is larger than configured max size %d", size, limit)
	}
	in := &ch.incoming
	in.expect, in.size, in.envelope = wire.FrameBody, int(size), append(in.envelope, properties...)
	if size == 0 {
		return ch.publish(nil)
	}
	return nil
}

func (ch *channel) endContent() {
	in := &ch.incoming
	ch.conn.unfinished -= len(in.body)
	pool.Put(in.body)
	in.expect, in.body = 0, nil
}

func (ch *channel) publish(body []byte) error {
	m := message.Message{Envelope: ch.incoming.envelope, Body: body}
	routed, err := ch.publisher.Publish(&m)
	if err == nil && !routed && ch.incoming.mandatory {
		ch.giveBack(&m)
	}
	ch.endContent()
	if ch.inTx {
		ch.weighTx()
		return cmp.Or(err, ch.conn.checkUnfinished())
	}
	ch.touch()
	return err
}

// giveBack returns a message that has no route. Its confirm follows, at the flush.
func (ch *channel) giveBack(m *message.Message) {
	ch.returns = wire.AppendMethod(ch.returns, ch.id, wire.BasicReturn, uint16(wire.NoRoute), wire.NoRoute.String(), wire.Raw(m.Envelope.Address()))
	ch.returns = wire.AppendContent(ch.returns, ch.id, m.Envelope.Properties(), m.Body, ch.conn.frameMax)
	if !ch.inTx {
		ch.sendReturns()
	}
}

func (ch *channel) sendReturns() {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.queue(append(c.out.frames, ch.returns...))
	ch.returns = nil
}
