package delivery

import (
	"slices"

	"github.com/ferrymq/ferry/internal/partition"
	"github.com/ferrymq/ferry/internal/runs"
)

// Sink receives a consumer's messages. It is called with the shard locked, so it
// must not block or call back.
type Sink interface {
	// Deliver hands over messages. The sink calls Sent once it has passed them on.
	Deliver(Span)
	// Cancelled says that the queue was deleted.
	Cancelled()
}

// Options says how a consumer wants its messages.
type Options struct {
	// Prefetch is how many messages it may hold unacknowledged; zero is any number.
	Prefetch int
	// Shared is a further limit that it shares with other consumers, or nil.
	Shared *Credit
	// AutoAck acknowledges each message as it is sent. It ignores Prefetch, and
	// needs room in Shared but takes none.
	AutoAck   bool
	Exclusive bool
	Priority  int64
}

// Consumer holds messages of one queue until it settles or releases them.
type Consumer struct {
	Options
	queue      *Queue
	sink       Sink
	held       runs.Set
	unsent     int // weight of the spans that the sink has yet to send
	subscribed bool
	started    bool // by the first Resume
	willing    bool
}

const (
	// window bounds the weight of a consumer's unsent spans, so that one that is
	// slow to read gets no more, whatever its prefetch.
	window = 1 << 20
	// backlogWeight is the least weight of a span from a backlog, which could
	// otherwise fill every window with thousands of tiny spans at once.
	backlogWeight = window / 64
)

// wireSize is about what one of an entry's messages takes on the wire.
func wireSize(e *partition.Entry) int {
	const overhead = 128
	return int(uint64(e.Size)/e.Len()) + overhead
}

// Consume subscribes a sink. Deliveries begin with Resume.
func (q *Queue) Consume(sink Sink, opts Options) (*Consumer, error) {
	q.machine.shard.Lock()
	defer q.machine.shard.Unlock()
	if q.closed {
		return nil, ErrClosed
	}
	if len(q.consumers) > 0 && (opts.Exclusive || q.consumers[0].Exclusive) || opts.Exclusive && q.settings.SingleActive {
		return nil, ErrExclusive
	}
	if opts.AutoAck {
		opts.Prefetch = 0
	}
	c := &Consumer{Options: opts, queue: q, sink: sink, subscribed: true}
	q.consumers = append(q.consumers, c)
	return c, nil
}

// Getter returns a consumer that receives nothing unless it calls Get.
func (q *Queue) Getter(autoAck bool) *Consumer {
	return &Consumer{Options: Options{AutoAck: autoAck}, queue: q}
}

// Queue returns the queue that c consumes from.
func (c *Consumer) Queue() *Queue { return c.queue }

// Get takes the next message, if there is one, and says how many are left.
func (c *Consumer) Get() (span Span, left int, err error) {
	q := c.lock()
	defer c.unlock()
	if q.closed {
		return Span{}, 0, ErrClosed
	}
	q.lastUsed = q.machine.now()
	if q.expire() && q.ready.Len() > 0 {
		e, part := q.next()
		span = q.lease(c, e, part.Prefix(1), 0)
		q.enforce()
	}
	return span, int(q.ready.Len()), nil
}

func (c *Consumer) lock() *Queue {
	c.queue.machine.shard.Lock()
	return c.queue
}

func (c *Consumer) unlock() { c.queue.machine.shard.Unlock() }

// credit reserves room for up to n of an entry's messages, and returns how many.
func (c *Consumer) credit(n uint64, e *partition.Entry) uint64 {
	if c.unsent >= window {
		return 0
	}
	n = min(n, uint64((window-c.unsent)/wireSize(e)+1))
	if limit := uint64(c.Prefetch); limit > 0 {
		n = min(n, limit-min(limit, c.held.Len()))
	}
	if c.AutoAck && !c.Shared.hasRoom(c) {
		return 0
	}
	return c.charged().take(c, n)
}

// charged returns the shared limit that c's messages count against, if any.
func (c *Consumer) charged() *Credit {
	if c.AutoAck {
		return nil
	}
	return c.Shared
}

func (c *Consumer) hold(span Span, reserved uint64) {
	c.held.Add(span.Range)
	c.unsent += span.weight
	c.charged().refund(reserved - span.Len())
}

// Resume offers c messages again, after whatever kept it from them has changed.
func (c *Consumer) Resume() {
	c.lock()
	defer c.unlock()
	c.started = true
	c.resume()
}

func (c *Consumer) resume() {
	q := c.queue
	if c.subscribed && c.started && !c.willing && (!q.settings.SingleActive || q.consumers[0] == c) {
		q.enlist(c)
	}
	q.serve()
}

// SetPrefetch changes the consumer's own limit.
func (c *Consumer) SetPrefetch(n int) {
	c.lock()
	defer c.unlock()
	if !c.AutoAck {
		c.Prefetch = n
		c.resume()
	}
}

// Sent reports that the sink has passed on a span.
func (c *Consumer) Sent(span Span) {
	c.lock()
	defer c.unlock()
	wasFull := c.unsent >= window
	c.unsent -= span.weight
	if c.AutoAck {
		c.settle(span.Range, Ack)
	}
	if wasFull {
		c.resume()
	}
}

// Verdict is what a consumer makes of a message.
type Verdict uint8

// The verdicts.
const (
	Ack     Verdict = iota
	Requeue         // deliver it again
	Reject          // dead-letter it, or drop it
)

// Settle gives a verdict on whichever messages in r the consumer holds.
func (c *Consumer) Settle(r runs.Range, v Verdict) {
	c.lock()
	freed := c.settle(r, v)
	c.resume()
	c.unlock()
	c.charged().give(freed)
}

func (c *Consumer) settle(r runs.Range, v Verdict) (freed uint64) {
	q := c.queue
	for held := range c.held.Within(r) {
		// Some may have been settled from elsewhere, or gone with their queue.
		for run := range q.open.Within(held.Range) {
			q.carryOut(v, run.Range)
		}
	}
	return c.held.Delete(r)
}

func (q *Queue) carryOut(v Verdict, r runs.Range) {
	switch {
	case q.dropped:
	case v == Ack:
		q.discard(r)
	case v == Requeue:
		q.requeue(r)
	case v == Reject:
		q.kill(r, Rejected)
	}
}

// Cancel ends deliveries. The consumer keeps what it holds until it settles it.
// Cancel reports whether that closed an auto-delete queue, which the caller must delete.
func (c *Consumer) Cancel() (closed bool) {
	q := c.lock()
	defer c.unlock()
	if !c.subscribed {
		return false
	}
	q.consumers, q.willing = without(q.consumers, c), without(q.willing, c)
	c.subscribed, c.willing = false, false
	if len(q.consumers) > 0 {
		return false
	}
	q.retractMarks()
	q.lastUsed = q.machine.now()
	q.watchIdleness()
	closed = q.settings.AutoDelete && !q.closed && !q.machine.paused
	q.closed = q.closed || closed
	return closed
}

func without(consumers []*Consumer, c *Consumer) []*Consumer {
	if i := slices.Index(consumers, c); i >= 0 {
		return slices.Delete(consumers, i, i+1)
	}
	return consumers
}

// HandOver lets the next consumer of a single-active queue take over from a cancelled one.
func (c *Consumer) HandOver() {
	q := c.lock()
	defer c.unlock()
	if q.settings.SingleActive && len(q.consumers) > 0 {
		q.consumers[0].resume()
	}
}
