package broker

import (
	"errors"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/delivery"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/runs"
)

// The vocabulary of consuming, which is the delivery state machine's own.
type (
	// Sink receives a consumer's messages.
	Sink = delivery.Sink
	// Span is consecutive messages given to a consumer.
	Span = delivery.Span
	// Reader fetches the messages of spans.
	Reader = delivery.Reader
	// Credit is a prefetch limit that consumers share.
	Credit = delivery.Credit
	// ConsumerOptions says how a consumer wants its messages.
	ConsumerOptions = delivery.Options
	// Verdict is what a consumer makes of a message.
	Verdict = delivery.Verdict
)

// The verdicts.
const (
	Ack     = delivery.Ack
	Requeue = delivery.Requeue
	Reject  = delivery.Reject
)

// ErrQueueGone is a Reader's answer for messages that were deleted with their queue.
var ErrQueueGone = delivery.ErrClosed

// ReplyQueue is the name under which a client consumes direct replies, and with
// which it asks for them.
const ReplyQueue = "amq.rabbitmq.reply-to"

// Consumer holds messages of one queue. Any goroutine may call it.
type Consumer struct {
	*delivery.Consumer
	// QueueName names the queue that it consumes from.
	QueueName string
}

// Cancel ends a consumer's deliveries. It keeps what it holds until it settles it.
func (s *Session) Cancel(c *Consumer) error { return s.retire([]*Consumer{c}, false) }

// Release cancels consumers and requeues all that they hold. Pass all that end
// together, so that none is handed what another gives back.
func (s *Session) Release(consumers []*Consumer) error { return s.retire(consumers, true) }

func (s *Session) retire(consumers []*Consumer, requeue bool) error {
	var unused []*delivery.Queue
	for _, c := range consumers {
		if c.Cancel() {
			unused = append(unused, c.Queue())
		}
	}
	for i := 0; requeue && i < len(consumers); i++ {
		consumers[i].Settle(runs.Everything, Requeue)
	}
	for _, c := range consumers {
		c.HandOver()
	}
	return s.broker.removeClosed(unused...)
}

func (s *Session) consumer(q *queue, c *delivery.Consumer) *Consumer {
	s.consumed[q.machine.Shard()] = struct{}{}
	return &Consumer{c, q.Name}
}

// Consume subscribes a sink to a queue. Deliveries begin with Resume.
func (s *Session) Consume(name string, sink Sink, opts ConsumerOptions, args field.Table) (*Consumer, error) {
	if err := s.authorise(read, s.queueName(name)); err != nil {
		return nil, err
	}
	return s.subscribe(name, sink, opts, args)
}

func (s *Session) subscribe(name string, sink Sink, opts ConsumerOptions, args field.Table) (c *Consumer, err error) {
	err = s.useOwn(name, func(q *queue) error {
		if err := checkArgument(args, argConsumerPriority, anyInteger, q.resource()); err != nil {
			return err
		}
		opts.Priority, _ = args.Get(argConsumerPriority).Int()
		subscribed, err := q.state.Consume(sink, opts)
		if errors.Is(err, delivery.ErrExclusive) {
			return fault.New(fault.Denied, "%s in exclusive use", q.resource())
		} else if err == nil {
			c = s.consumer(q, subscribed)
		}
		return err
	})
	return c, err
}

// ConsumeReplies subscribes a sink to a queue of its own, which lasts as long as it does.
func (s *Session) ConsumeReplies(sink Sink) (*Consumer, error) {
	q := catalog.Queue{Namespace: s.namespace, Name: NewName(ReplyQueue + "."), Type: classic, AutoDelete: true, Owner: s.id}
	if _, err := s.create(q); err != nil {
		return nil, err
	}
	return s.subscribe(q.Name, sink, ConsumerOptions{AutoAck: true}, nil)
}

// Got is one message that was asked for, with the consumer that now holds it.
type Got struct {
	*Consumer
	Span Span
	// Left is how many messages the queue still has ready.
	Left int
}

// Get takes a queue's next message. The Span is empty if there is none.
func (s *Session) Get(name string, autoAck bool) (got Got, err error) {
	if err := s.authorise(read, s.queueName(name)); err != nil {
		return got, err
	}
	err = s.useOwn(name, func(q *queue) error {
		got.Consumer = s.consumer(q, q.state.Getter(autoAck))
		if got.Span, got.Left, err = got.Get(); err != nil || !got.Span.Empty() {
			return err
		}
		if waited, err := s.catchUp(q); !waited || err != nil {
			return err
		}
		got.Span, got.Left, err = got.Get()
		return err
	})
	return got, err
}
