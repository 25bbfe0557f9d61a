package compat

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// transaction opens a sibling channel in tx mode.
func (c *client) transaction() *client {
	c.t.Helper()
	tx := c.sibling()
	must(c.t, tx.Tx())
	return tx
}

func TestTxPublishes(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q, tx := c.queue(nil), c.transaction()
		must(t, tx.TxCommit()) // may be empty
		tx.send(q, "rolled back")
		must(t, tx.TxRollback())
		tx.send(q, "a", "b")
		must(t, tx.Tx()) // selecting again changes nothing
		tx.drain(q)
		must(t, tx.TxCommit())
		c.drain(q, "a", "b")

		tx.send(q, "abandoned")
		must(t, tx.Close())
		c.drain(q)
	})
}

func TestTxAcks(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, tx := c.queueWith("committed", "rolled back", "abandoned"), c.transaction()
	committed, rolledBack, abandoned := tx.get(q), tx.get(q), tx.get(q)
	must(t, rolledBack.Ack(true))
	must(t, tx.TxRollback())
	tx.drain(q) // a rollback leaves them unacked, not requeued

	must(t, committed.Ack(false))
	must(t, tx.TxCommit())
	must(t, abandoned.Ack(false))
	must(t, tx.Close())
	c.drain(q, "rolled back", "abandoned")
}

func TestTxRejects(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q, dead := c.deadLettering(nil)
		c.send(q, "requeued", "dropped")
		tx := c.transaction()
		requeued, dropped := tx.get(q), tx.get(q)
		must(t, requeued.Nack(false, true))
		must(t, dropped.Reject(false))
		tx.drain(q)
		tx.drain(dead)
		must(t, tx.TxCommit())
		c.drain(q, "requeued")
		c.drain(dead, "dropped")
	})
}

func TestTxAckFreesPrefetchAtCommit(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, tx := c.queueWith("a", "b"), c.transaction()
	tx.prefetch(1)
	s := tx.consume(q)
	must(t, s.want("a").Ack(false))
	s.wantNothing()
	must(t, tx.TxCommit())
	s.want("b")
}

func TestTxDoubleAckFailsAtOnce(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, tx := c.queueWith("m"), c.transaction()
	d := tx.get(q)
	must(t, d.Ack(false))
	tx.refused(d.Ack(false), preconditionFailed("unknown delivery tag 1"))
	c.drain(q, "m")
}

func TestTxRoutesAtPublishAndReturnsAtCommit(t *testing.T) {
	t.Parallel()
	tx := connect(t).transaction()
	x := tx.exchange("fanout", nil)
	tx.offer(x, "", true, text("m"))
	q := tx.boundQueue(x, "")
	receiveNothing(t, "return", tx.returns)
	must(t, tx.TxCommit())
	equal(t, "returns before commit-ok", len(tx.returns), 1)
	tx.drain(q)
}

func TestTxCommitToAFullQueue(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, tx := c.queue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}), c.transaction()
	tx.send(q, "a", "b")
	tx.refused(tx.TxCommit(), preconditionFailed("partial tx completion"))
	c.drain(q, "a")
}

func TestTxRefusals(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.refused(c.Tx(), preconditionFailed("cannot switch from confirm to tx mode"))
	c = c.transaction()
	c.refused(c.Confirm(false), preconditionFailed("cannot switch from tx to confirm mode"))
	c = c.transaction()
	c.refused(c.post("missing", "", text("m")), noExchange("missing"))
	c = c.sibling()
	c.refused(c.TxCommit(), preconditionFailed("channel is not transactional"))
	c = c.sibling()
	c.refused(c.TxRollback(), preconditionFailed("channel is not transactional"))
}
