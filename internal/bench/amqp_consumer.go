package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

// ackTagAt is where the delivery tag starts in a basic.ack frame.
const ackTagAt = 11

var errStrayDelivery = errors.New("the broker sent a delivery that is malformed or for no subscription")

// amqpConsumer subscribes to every queue.
type amqpConsumer struct {
	*amqpConn
	ledger  *ledger
	sources []source // by the queue's number, which is also the consumer tag

	ackFrame          []byte // encoded once; only its tag changes
	ackEvery, unacked int
	lastTag           uint64 // of the last whole delivery

	// The delivery that is arriving.
	from      *source
	tag, size uint64
	parts     []byte // its body so far, if that spans frames
}

func (d *amqpDriver) connectConsumer(ctx context.Context, _ int, l *ledger) (consumer, error) {
	conn, err := dialAMQP(ctx, d.flags, &l.clock)
	if err != nil {
		return nil, err
	}
	c := &amqpConsumer{amqpConn: conn, ledger: l, sources: make([]source, d.queues), ackEvery: min(d.flags.AckEvery, d.flags.Prefetch)}
	c.ackFrame = wire.AppendMethod(nil, amqpChannel, wire.BasicAck, uint64(0), c.ackEvery > 1)
	c.call(wire.BasicQos, uint32(0), uint16(d.flags.Prefetch), noFlags)
	for i := 0; i < d.queues && ctx.Err() == nil; i++ {
		c.sources[i].copy = i % l.plan.copies
		c.send(wire.BasicConsume, reserved, d.queue(i), strconv.Itoa(i), noFlags, noArguments)
		if !l.plan.Drain { // with a backlog, subscribing starts deliveries, so it is left for consume to write
			c.await(wire.BasicConsumeOk)
		}
	}
	if err := cmp.Or(c.err, ctx.Err()); err != nil {
		c.close()
		return nil, fmt.Errorf("subscribe: %w", err)
	}
	return c, nil
}

func (c *amqpConsumer) consume(ctx context.Context) error {
	defer context.AfterFunc(ctx, c.interrupt)()
	for c.next() {
		switch {
		case c.method == wire.BasicDeliver:
			c.begin()
		case c.from == nil: // no delivery is under way
		case c.frame.Type == wire.FrameHeader:
			c.parts = c.parts[:0]
			if c.size, _, c.err = c.frame.ContentHeader(); c.err == nil && c.size == 0 {
				c.receive(nil)
			}
		case c.frame.Type == wire.FrameBody:
			c.receive(c.frame.Payload)
		}
	}
	if c.resume(); c.err == nil && c.unacked > 0 {
		c.ack() // written on close, so that a kept queue is left empty
	}
	return c.err
}

// begin reads a basic.deliver.
func (c *amqpConsumer) begin() {
	_, args := c.frame.Method()
	queue, err := strconv.Atoi(string(args.ShortBytes()))
	if c.tag = args.Uint64(); err != nil || queue < 0 || queue >= len(c.sources) || c.tag == 0 {
		c.err = errStrayDelivery
		return
	}
	c.from = &c.sources[queue]
}

// receive takes part of a body, and copies it only if it is not the whole.
func (c *amqpConsumer) receive(body []byte) {
	if uint64(len(body)) < c.size {
		if c.parts = append(c.parts, body...); uint64(len(c.parts)) < c.size {
			return
		}
		body = c.parts
	}
	c.ledger.deliver(c.from, body, c.at)
	c.from, c.lastTag = nil, c.tag
	if c.unacked++; c.unacked == c.ackEvery {
		c.ack()
	}
}

func (c *amqpConsumer) ack() {
	be.PutUint64(c.ackFrame[ackTagAt:], c.lastTag)
	c.out, c.unacked = append(c.out, c.ackFrame...), 0
}
