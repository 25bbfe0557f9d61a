package amqp

import (
	"errors"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

// In a transaction the channel is never flushed: publishes, returns and verdicts
// gather until the commit.

var errNotInTx = refuse(wire.PreconditionFailed, "channel is not transactional")

func (ch *channel) selectTx(args *wire.Args) error {
	if ch.confirms.on { // only the reader sets it
		return refuse(wire.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	ch.inTx = true
	return ch.answer(complete(args), false, wire.TxSelectOk)
}

func (ch *channel) commit(args *wire.Args) error {
	if err := complete(args); err != nil {
		return err
	} else if !ch.inTx {
		return errNotInTx
	}
	settlements := make([]broker.Settlement, len(ch.verdicts))
	for i, v := range ch.verdicts {
		settlements[i] = v.Settlement
	}
	err := ch.publisher.Commit(settlements)
	if errors.Is(err, broker.ErrAbandoned) {
		return err
	}
	ch.sendReturns()
	ch.verdicts = nil
	ch.weighTx()
	return ch.answer(err, false, wire.TxCommitOk)
}

// weighTx keeps the connection's count of unfinished bytes up to date.
func (ch *channel) weighTx() {
	size := ch.publisher.Gathered() + len(ch.returns)
	ch.conn.unfinished, ch.txSize = ch.conn.unfinished+size-ch.txSize, size
}

func (ch *channel) rollback(args *wire.Args) error {
	if !ch.inTx {
		return errNotInTx
	}
	ch.abandonTx()
	return ch.answer(complete(args), false, wire.TxRollbackOk)
}

// abandonTx drops what has gathered. Messages with a verdict are unacknowledged again.
func (ch *channel) abandonTx() {
	ch.publisher.Rollback()
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	for _, v := range ch.verdicts {
		ch.unacked.Put(shift(v.Messages, -v.shift), holder{v.Consumer, v.shift})
	}
	ch.verdicts, ch.returns = nil, nil
	ch.weighTx()
}
