package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

// AMQP is the command that measures an AMQP 0-9-1 broker. Its defaults are in
// its tags, so fill it with kong or set every field.
type AMQP struct {
	Addr     string `help:"The broker's host and port." default:"127.0.0.1:5672"`
	VHost    string `help:"Virtual host." name:"vhost" default:"/"`
	User     string `help:"User name." default:"guest"`
	Password string `help:"Password." default:"guest" env:"FERRY_PASSWORD"`

	Load

	QueueType string `help:"The x-queue-type to declare, such as classic or quorum." default:"classic"`
	Queues    int    `help:"Spread messages round-robin over this many queues." default:"1"`
	Fanout    int    `help:"Copy each message to this many queues through an exchange." placeholder:"N"`
	Inflight  int    `help:"Unconfirmed messages per producer." default:"1000"`
	Prefetch  int    `help:"Unacknowledged deliveries per subscription." default:"1000"`
	AckEvery  int    `help:"Deliveries per acknowledgement, capped at --prefetch." default:"100"`
	Transient bool   `help:"Publish non-persistent messages, still confirmed and acknowledged."`
}

// Help returns the command's long description.
func (*AMQP) Help() string {
	return `Publishes persistent messages to durable queues with confirms, consumes them with manual acknowledgements, and checks that each arrives intact. It works with any AMQP 0-9-1 broker.

Throughput, then latency at a fixed rate:

    ferry bench amqp
    ferry bench amqp --rate 10000

Fill a backlog, restart the broker if you like, and drain it:

    ferry bench amqp --name backlog --count 1000000 --consumers 0
    ferry bench amqp --name backlog --count 1000000 --drain`
}

// Run measures the broker and writes the result to out. It returns an error if
// the run could not start, stalled, or lost or corrupted a message. If ctx ends
// first, Run writes what it has, cleans up, and returns an error that wraps
// [context.Canceled].
func (a *AMQP) Run(ctx context.Context, out io.Writer) error {
	if err := a.check(); err != nil {
		return err
	}
	p, err := newPlan(a.Load, max(a.Fanout, 1))
	if err != nil {
		return err
	}
	return run(ctx, &amqpDriver{flags: a, name: p.Name, queues: max(a.Queues, a.Fanout)}, p, out)
}

func (a *AMQP) check() error {
	switch {
	case a.Queues < 1 || a.Inflight < 1 || a.AckEvery < 1:
		return errors.New("--queues, --inflight and --ack-every must be positive")
	case a.Prefetch < 1 || a.Prefetch > math.MaxUint16:
		return fmt.Errorf("--prefetch must be from 1 to %d", math.MaxUint16)
	case a.Fanout < 0:
		return errors.New("--fanout must be zero or more")
	case a.Fanout > 0 && a.Queues > 1:
		return errors.New("use either --fanout or --queues, not both")
	case len(a.VHost) > math.MaxUint8:
		return fmt.Errorf("--vhost must be at most %d bytes", math.MaxUint8)
	}
	return nil
}

// amqpDriver owns the queues NAME-0, NAME-1 and so on, and the fanout exchange NAME.
type amqpDriver struct {
	flags  *AMQP
	name   string
	queues int

	declaredExchange bool
	declaredQueues   int
}

// Arguments that recur in AMQP methods.
const (
	reserved = uint16(0)
	noFlags  = uint8(0)
	durable  = uint8(1 << 1)
)

var noArguments field.Table

func (d *amqpDriver) queue(i int) string { return d.name + "-" + strconv.Itoa(i) }
func (d *amqpDriver) fansOut() bool      { return d.flags.Fanout > 0 }

func (d *amqpDriver) String() string {
	text := "AMQP, " + counted(d.queues, d.flags.QueueType+" queue")
	if d.fansOut() {
		text += " by fanout"
	}
	if d.flags.Transient {
		text += ", transient"
	}
	return text
}

func (d *amqpDriver) setup(ctx context.Context) (backlog int64, err error) {
	c, err := dialAMQP(ctx, d.flags, new(stopwatch))
	if err != nil {
		return 0, err
	}
	defer c.close()
	if d.fansOut() {
		c.call(wire.ExchangeDeclare, reserved, d.name, "fanout", durable, noArguments)
		d.declaredExchange = c.err == nil
	}
	arguments := field.Table{}.Append("x-queue-type", field.String(d.flags.QueueType))
	// A call is never abandoned: its queue might appear after the clean-up.
	for i := 0; i < d.queues && ctx.Err() == nil; i++ {
		reply := c.call(wire.QueueDeclare, reserved, d.queue(i), durable, arguments)
		if c.err != nil {
			break
		}
		d.declaredQueues++
		reply.ShortBytes() // the queue's name
		backlog += int64(reply.Uint32())
		if d.fansOut() {
			c.call(wire.QueueBind, reserved, d.queue(i), d.name, "", noFlags, noArguments)
		}
	}
	if c.err != nil {
		return 0, fmt.Errorf("declare the queues: %w", c.err)
	}
	return backlog, ctx.Err()
}

func (d *amqpDriver) remove(ctx context.Context) error {
	if d.declaredQueues == 0 && !d.declaredExchange {
		return nil
	}
	c, err := dialAMQP(ctx, d.flags, new(stopwatch))
	if err != nil {
		return err
	}
	defer c.close()
	for i := range d.declaredQueues {
		c.call(wire.QueueDelete, reserved, d.queue(i), noFlags)
	}
	if d.declaredExchange {
		c.call(wire.ExchangeDelete, reserved, d.name, noFlags)
	}
	return c.err
}
