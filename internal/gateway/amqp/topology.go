package amqp

import (
	"cmp"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

// Most methods begin with a reserved field, which is read into _.

func (ch *channel) declareExchange(args *wire.Args) error {
	_, name, kind, bits, table := args.Uint16(), args.ShortString(), args.ShortString(), args.Bits(), args.Table()
	err := complete(args)
	if passive := bits.Has(0); err == nil && passive {
		err = ch.conn.session.CheckExchange(name)
	} else if err == nil {
		err = ch.conn.session.DeclareExchange(broker.Exchange{
			Name: name, Type: kind, Durable: bits.Has(1), AutoDelete: bits.Has(2), Internal: bits.Has(3), Arguments: table,
		})
	}
	return ch.answer(err, bits.Has(4), wire.ExchangeDeclareOk)
}

func (ch *channel) deleteExchange(args *wire.Args) error {
	_, name, bits := args.Uint16(), args.ShortString(), args.Bits()
	if err := complete(args); err != nil {
		return err
	}
	ifUnused, noWait := bits.Has(0), bits.Has(1)
	return ch.answer(ch.conn.session.DeleteExchange(name, ifUnused), noWait, wire.ExchangeDeleteOk)
}

func (ch *channel) bindExchange(args *wire.Args) error {
	return ch.changeBinding(args, ch.conn.session.Bind, wire.ExchangeBindOk)
}

func (ch *channel) unbindExchange(args *wire.Args) error {
	return ch.changeBinding(args, ch.conn.session.Unbind, wire.ExchangeUnbindOk)
}

func (ch *channel) bindQueue(args *wire.Args) error {
	return ch.changeBinding(args, ch.conn.session.Bind, wire.QueueBindOk)
}

func (ch *channel) unbindQueue(args *wire.Args) error {
	return ch.changeBinding(args, ch.conn.session.Unbind, wire.QueueUnbindOk)
}

func (ch *channel) changeBinding(args *wire.Args, change func(broker.Binding) error, reply wire.Method) error {
	args.Uint16()
	b := broker.Binding{Destination: args.ShortString(), Source: args.ShortString(), Key: args.ShortString()}
	noWait := reply != wire.QueueUnbindOk && args.Bits().Has(0) // queue.unbind alone has no such field
	b.Arguments, b.ToExchange = args.Table(), reply.Class() == wire.ExchangeBindOk.Class()
	err := complete(args)
	if err == nil && !b.ToExchange && b.Destination == "" {
		b.Destination, err = ch.queueOrLast("")
		b.Key = cmp.Or(b.Key, b.Destination)
	}
	if err != nil {
		return err
	}
	return ch.answer(change(b), noWait, reply)
}

// queueOrLast lets an empty name stand for the queue that the channel last declared.
func (ch *channel) queueOrLast(name string) (string, error) {
	if name = cmp.Or(name, ch.lastQueue); name == "" {
		return "", refuse(wire.NotFound, "no previously declared queue")
	}
	return name, nil
}

// completeQueue checks a method's arguments and resolves its queue name.
func (ch *channel) completeQueue(args *wire.Args, name string) (string, error) {
	if err := complete(args); err != nil {
		return "", err
	}
	return ch.queueOrLast(name)
}

func (ch *channel) declareQueue(args *wire.Args) error {
	_, name, bits, table := args.Uint16(), args.ShortString(), args.Bits(), args.Table()
	var info broker.QueueInfo
	err := complete(args)
	if passive := bits.Has(0); err == nil && passive {
		info, err = ch.conn.session.InspectQueue(name)
	} else if err == nil {
		info, err = ch.conn.session.DeclareQueue(broker.Queue{
			Name: name, Durable: bits.Has(1), Exclusive: bits.Has(2), AutoDelete: bits.Has(3), Arguments: table,
		})
	}
	ch.lastQueue = info.Name
	return ch.answer(err, bits.Has(4), wire.QueueDeclareOk, info.Name, uint32(info.Ready), uint32(info.Consumers))
}

func (ch *channel) purgeQueue(args *wire.Args) error {
	_, name, noWait := args.Uint16(), args.ShortString(), args.Bits().Has(0)
	name, err := ch.completeQueue(args, name)
	if err != nil {
		return err
	}
	purged, err := ch.conn.session.PurgeQueue(name)
	return ch.answer(err, noWait, wire.QueuePurgeOk, uint32(purged))
}

func (ch *channel) deleteQueue(args *wire.Args) error {
	_, name, bits := args.Uint16(), args.ShortString(), args.Bits()
	name, err := ch.completeQueue(args, name)
	if err != nil {
		return err
	}
	ifUnused, ifEmpty, noWait := bits.Has(0), bits.Has(1), bits.Has(2)
	defer ch.holdCancels()()
	ready, err := ch.conn.session.DeleteQueue(name, ifUnused, ifEmpty)
	return ch.answer(err, noWait, wire.QueueDeleteOk, uint32(ready))
}
