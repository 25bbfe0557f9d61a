package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
	"github.com/ferrymq/ferry/internal/message"
)

// maxWrite bounds the publishes that share one write, unless one alone is larger.
const maxWrite = 256 << 10

var errNacked = errors.New("the broker refused a message with basic.nack")

// amqpProducer encodes its frames once, so that a publish is a copy and a stamp.
type amqpProducer struct {
	*amqpConn
	id, inflight int
	ledger       *ledger
	window       *confirmWindow
	routes       [][]byte // basic.publish frames, used in turn
	content      []byte   // the header and body frames
	bodyAt       int      // where the body starts in content
}

func (d *amqpDriver) connectProducer(ctx context.Context, id int, l *ledger) (producer, error) {
	c, err := dialAMQP(ctx, d.flags, &l.clock)
	if err != nil {
		return nil, err
	}
	if c.call(wire.ConfirmSelect, noFlags); c.err != nil {
		c.hangUp()
		return nil, fmt.Errorf("enable confirms: %w", c.err)
	}
	properties := d.properties()
	return &amqpProducer{
		amqpConn: c, id: id, inflight: d.flags.Inflight, ledger: l, window: newConfirmWindow(l),
		routes:  d.routes(id),
		content: wire.AppendContent(nil, amqpChannel, properties, l.filler, c.frameMax),
		bodyAt:  len(wire.AppendContentHeader(nil, amqpChannel, 0, properties)) + wire.FrameOverhead - 1,
	}, nil
}

func (d *amqpDriver) properties() []byte {
	const transient, persistent = 1, 2
	mode := []byte{persistent}
	if d.flags.Transient {
		mode[0] = transient
	}
	var p message.Properties
	p.Set(message.DeliveryMode, mode)
	return p.AppendTo(nil)
}

// routes starts each producer at a different queue.
func (d *amqpDriver) routes(producer int) [][]byte {
	publish := func(exchange, key string) []byte {
		return wire.AppendMethod(nil, amqpChannel, wire.BasicPublish, reserved, exchange, key, noFlags)
	}
	if d.fansOut() {
		return [][]byte{publish(d.name, "")}
	}
	routes := make([][]byte, d.queues)
	for i := range routes {
		routes[i] = publish("", d.queue((producer+i)%d.queues))
	}
	return routes
}

func (p *amqpProducer) publish(ctx context.Context, pace *pacer) error {
	defer context.AfterFunc(ctx, p.interrupt)()
	var reading sync.WaitGroup
	reading.Go(p.readConfirms)
	err := p.write(pace)
	p.interrupt()
	reading.Wait()
	if err == nil { // or a frame may be half written
		p.resume()
	}
	return err
}

// write uses only the socket: the rest of the connection is readConfirms's.
func (p *amqpProducer) write(pace *pacer) error {
	perWrite := max(1, maxWrite/(len(p.routes[0])+len(p.content)))
	var out []byte
	route := 0
	for {
		open, err := p.window.waitBelow(p.inflight)
		if err != nil {
			return err
		}
		first, n := pace.next(min(p.inflight-open, perWrite))
		if n == 0 {
			_, err := p.window.waitBelow(1)
			return err
		}
		out = out[:0]
		for seq := first; seq < first+int64(n); seq++ {
			out = append(append(out, p.routes[route]...), p.content...)
			stamp{p.id, seq, pace.sent(seq)}.put(out[len(out)-len(p.content)+p.bodyAt:], len(p.ledger.filler))
			if route++; route == len(p.routes) {
				route = 0
			}
		}
		p.window.add(pace, first, n)
		if _, err := p.socket.Write(out); err != nil {
			return fmt.Errorf("publish: %w", err)
		}
	}
}

func (p *amqpProducer) readConfirms() {
	for p.next() {
		switch p.method {
		case wire.BasicAck:
			_, args := p.frame.Method()
			tag, multiple := args.Uint64(), args.Bits().Has(0)
			if p.err = args.Done(); p.err == nil {
				p.err = p.window.confirm(tag, multiple, p.at)
			}
		case wire.BasicNack:
			p.err = errNacked
		}
	}
	p.window.fail(p.err)
}
