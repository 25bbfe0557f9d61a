package amqp

import (
	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
	"github.com/ferrymq/ferry/internal/runs"
)

// holder says which messages a run of delivery tags stands for.
type holder struct {
	consumer *broker.Consumer
	shift    uint64 // from a tag to its message's position, modulo 2^64
}

func shift(r runs.Range, by uint64) runs.Range {
	return runs.Range{Start: r.Start + by, End: r.End + by}
}

type verdict struct {
	broker.Settlement
	shift uint64
}

// assignTags gives a parcel's messages delivery tags and returns the first, or
// zero if the channel has closed.
func (ch *channel) assignTags(p *parcel) (first uint64) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if ch.closed {
		return 0
	}
	first = ch.lastTag + 1
	ch.lastTag += p.Span.Len()
	if !p.AutoAck {
		ch.unacked.Put(runs.Of(first, p.Span.Len()), holder{p.Consumer, p.Span.Start - first})
	}
	return first
}

// judge handles basic.ack, basic.nack and basic.reject.
func (ch *channel) judge(m wire.Method, args *wire.Args) error {
	tag, bits := args.Uint64(), args.Bits()
	if err := complete(args); err != nil {
		return err
	}
	multiple, v := bits.Has(0) && m != wire.BasicReject, broker.Reject
	if m == wire.BasicAck {
		v = broker.Ack
	} else if m == wire.BasicNack && bits.Has(1) || m == wire.BasicReject && bits.Has(0) {
		v = broker.Requeue
	}
	tags := runs.Of(tag, 1)
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if multiple && tag == 0 {
		tags = runs.Everything
	} else if _, known := ch.unacked.First(tags); !known {
		return refuse(wire.PreconditionFailed, "unknown delivery tag %d", tag)
	} else if multiple {
		tags.Start = 0
	}
	ch.verdicts = ch.takeUnacked(ch.verdicts, tags, v)
	if !ch.inTx {
		ch.touch()
	}
	return nil
}

// takeUnacked turns tags into verdicts, joining neighbours. The lock must be held.
func (ch *channel) takeUnacked(verdicts []verdict, tags runs.Range, v broker.Verdict) []verdict {
	for run := range ch.unacked.Within(tags) {
		h := run.Value
		next := verdict{broker.Settlement{Consumer: h.consumer, Messages: shift(run.Range, h.shift), Verdict: v}, h.shift}
		if n := len(verdicts); n > 0 && verdicts[n-1].continuesInto(&next) {
			verdicts[n-1].Messages.End = next.Messages.End
		} else {
			verdicts = append(verdicts, next)
		}
	}
	ch.unacked.Delete(tags)
	return verdicts
}

func (v *verdict) continuesInto(next *verdict) bool {
	return v.Consumer == next.Consumer && v.Verdict == next.Verdict && v.shift == next.shift && v.Messages.End == next.Messages.Start
}

func (ch *channel) passVerdicts() {
	pass(ch.verdicts)
	clear(ch.verdicts)
	ch.verdicts = ch.verdicts[:0]
}

func pass(verdicts []verdict) {
	for _, v := range verdicts {
		v.Consumer.Settle(v.Messages, v.Verdict)
	}
}

func (ch *channel) recoverAsync(args *wire.Args) error {
	requeue := args.Bits().Has(0)
	if err := complete(args); err != nil {
		return err
	} else if !requeue {
		return refuse(wire.NotImplemented, "requeue=false")
	}
	ch.conn.mu.Lock()
	verdicts := ch.takeUnacked(nil, runs.Everything, broker.Requeue)
	ch.conn.mu.Unlock()
	pass(verdicts)
	return nil
}

func (ch *channel) recover(args *wire.Args) error {
	return ch.answer(ch.recoverAsync(args), false, wire.BasicRecoverOk)
}
