package amqp

import (
	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

// confirms is the state of confirm mode, in the publisher's numbers.
type confirms struct {
	on       bool
	before   uint64 // the last message published before the mode was selected
	answered uint64
	// unknown is set once a message's fate cannot be told. Nothing more may be
	// confirmed, because a later multiple ack would cover that message too.
	unknown bool
}

func (ch *channel) selectConfirms(args *wire.Args) error {
	noWait := args.Bits().Has(0)
	if err := complete(args); err != nil {
		return err
	} else if ch.inTx {
		return refuse(wire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.conn.mu.Lock()
	if n := ch.publisher.Published(); !ch.confirms.on {
		ch.confirms = confirms{on: true, before: n, answered: n}
	}
	ch.conn.mu.Unlock()
	return ch.answer(nil, noWait, wire.ConfirmSelectOk)
}

// confirm is called by the broker, in order.
func (ch *channel) confirm(c broker.Confirmation) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	state := &ch.confirms
	if state.unknown = state.unknown || c.Err != nil; !state.on || state.unknown || ch.closed {
		return
	}
	for refused := range c.Refused.All() {
		ch.answerThrough(refused.Start-1, wire.BasicAck)
		ch.answerThrough(refused.End-1, wire.BasicNack)
	}
	ch.answerThrough(c.Through, wire.BasicAck)
}

func (ch *channel) answerThrough(number uint64, answer wire.Method) {
	state, out := &ch.confirms, &ch.conn.out
	if number > state.answered {
		out.queue(wire.AppendMethod(out.frames, ch.id, answer, number-state.before, number > state.answered+1))
		state.answered = number
	}
}
