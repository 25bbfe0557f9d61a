package amqp

import (
	"maps"
	"slices"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

// subscription is a consumer on a channel, and the broker's sink for it.
type subscription struct {
	channel  *channel
	tag      string
	consumer *broker.Consumer
	// cancelled says that the queue has gone. It is guarded by conn.mu.
	cancelled bool
}

// Deliver implements broker.Sink.
func (s *subscription) Deliver(span broker.Span) {
	c := s.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.queueParcel(parcel{channel: s.channel, subscription: s, Got: broker.Got{Consumer: s.consumer, Span: span}})
}

// Cancelled implements broker.Sink.
func (s *subscription) Cancelled() {
	ch, c := s.channel, s.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	s.cancelled = true
	if ch.subscriptions[s.tag] != s {
		return
	}
	if ch.deleting {
		ch.lateCancels = append(ch.lateCancels, s)
		return
	}
	delete(ch.subscriptions, s.tag)
	if c.client.hearsCancel {
		c.out.queue(wire.AppendMethod(c.out.frames, ch.id, wire.BasicCancel, s.tag, true))
	}
}

// holdCancels keeps cancel notifications back until the returned call. A client
// that deletes its own queue may close on the notification, and miss its reply.
func (ch *channel) holdCancels() (release func()) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.deleting = true
	return func() {
		ch.conn.mu.Lock()
		late := ch.lateCancels
		ch.deleting, ch.lateCancels = false, nil
		ch.conn.mu.Unlock()
		for _, s := range late {
			s.Cancelled()
		}
	}
}

func (ch *channel) subscription(tag string) *subscription {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	return ch.subscriptions[tag]
}

func (ch *channel) consume(args *wire.Args) error {
	_, queue, tag, bits, table := args.Uint16(), args.ShortString(), args.ShortString(), args.Bits(), args.Table()
	queue, err := ch.completeQueue(args, queue)
	if err != nil {
		return err
	} else if tag == "" {
		tag = broker.NewName("amq.ctag-")
	} else if ch.subscription(tag) != nil {
		return refuse(wire.NotAllowed, "attempt to reuse consumer tag '%s'", tag)
	}
	s := &subscription{channel: ch, tag: tag}
	opts := broker.ConsumerOptions{Prefetch: ch.prefetch, Shared: &ch.shared, AutoAck: bits.Has(1), Exclusive: bits.Has(2)}
	if queue == broker.ReplyQueue {
		err = ch.consumeReplies(s, opts)
	} else {
		s.consumer, err = ch.conn.session.Consume(queue, s, opts, table)
	}
	if err := ch.answer(err, bits.Has(3), wire.BasicConsumeOk, tag); err != nil {
		return err
	}
	ch.conn.mu.Lock()
	ch.subscriptions[tag] = s
	cancelledMeanwhile := s.cancelled
	ch.conn.mu.Unlock()
	if cancelledMeanwhile {
		s.Cancelled()
	}
	s.consumer.Resume()
	return nil
}

func (ch *channel) consumeReplies(s *subscription, opts broker.ConsumerOptions) (err error) {
	if !opts.AutoAck {
		return refuse(wire.PreconditionFailed, "reply consumer cannot acknowledge")
	} else if ch.replies != nil {
		return refuse(wire.PreconditionFailed, "reply consumer already set")
	}
	if s.consumer, err = ch.conn.session.ConsumeReplies(s); err == nil {
		ch.replies, ch.publisher.ReplyTo = s, s.consumer.QueueName
	}
	return err
}

func (ch *channel) cancel(args *wire.Args) error {
	tag, noWait := args.ShortString(), args.Bits().Has(0)
	err := complete(args)
	if s := ch.subscription(tag); err == nil && s != nil {
		ch.conn.mu.Lock()
		delete(ch.subscriptions, tag)
		ch.conn.mu.Unlock()
		if s == ch.replies {
			ch.replies, ch.publisher.ReplyTo = nil, ""
		}
		err = ch.conn.session.Cancel(s.consumer)
	}
	return ch.answer(err, noWait, wire.BasicCancelOk, tag)
}

func (ch *channel) get(args *wire.Args) error {
	_, queue, autoAck := args.Uint16(), args.ShortString(), args.Bits().Has(0)
	queue, err := ch.completeQueue(args, queue)
	if err != nil {
		return err
	}
	got, err := ch.conn.session.Get(queue, autoAck)
	if err != nil || got.Span.Empty() {
		return ch.answer(err, false, wire.BasicGetEmpty, "")
	}
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.conn.out.gets++
	ch.conn.out.queueParcel(parcel{channel: ch, Got: got})
	return nil
}

func (ch *channel) setPrefetch(args *wire.Args) error {
	size, count, global := args.Uint32(), int(args.Uint16()), args.Bits().Has(0)
	if err := complete(args); err != nil {
		return err
	} else if size != 0 {
		return refuse(wire.NotImplemented, "prefetch_size!=0 (%d)", size)
	}
	ch.send(wire.BasicQosOk)
	if global {
		ch.shared.SetLimit(count)
		return nil
	}
	ch.prefetch = count
	ch.shared.SetLimit(0) // as in RabbitMQ, the two kinds of limit are not set together this way round
	if ch.conn.client.retunesPrefetch {
		ch.conn.mu.Lock()
		existing := slices.Collect(maps.Values(ch.subscriptions))
		ch.conn.mu.Unlock()
		for _, s := range existing {
			s.consumer.SetPrefetch(count)
		}
	}
	return nil
}
