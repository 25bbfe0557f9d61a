package compat

import "testing"

func TestPrefetchWindow(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		c.prefetch(2)
		s := c.consume(c.queueWith("1", "2", "3", "4", "5", "6"))
		d := s.want("1", "2")
		s.wantNothing()
		must(t, d.Reject(false))
		d = s.want("3")
		s.wantNothing()
		must(t, d.Ack(true))
		s.want("4", "5")
		s.wantNothing()
	})
}

func TestPrefetchIsFixedWhenAConsumerStarts(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queueWith("1", "2", "3", "4")
	c.prefetch(1)
	early := c.consume(q)
	early.want("1")
	c.prefetch(2)
	c.consume(q).want("2", "3")
	early.wantNothing()
	c.wantReady(q, 1)
}

func TestPrefetchSparesGetAndAutoAck(t *testing.T) {
	t.Parallel()
	for name, global := range map[string]bool{"per consumer": false, "per channel": true} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			q := c.queueWith("1", "2", "3", "4")
			must(t, c.Qos(1, 0, global))
			c.get(q)
			c.get(q)
			c.subscribe(q, true, nil).want("3", "4")
		})
	}
}

func TestChannelPrefetchIsShared(t *testing.T) {
	t.Parallel()
	c := connect(t)
	must(t, c.Qos(2, 0, true))
	held := c.consume(c.queueWith("a")).want("a")
	s := c.consume(c.queueWith("1", "2", "3"))
	s.want("1")
	s.wantNothing()
	must(t, held.Ack(false))
	s.want("2")
	s.wantNothing()
}

// Celery widens the window like this for each task that it holds back.
func TestChannelPrefetchChangesAtOnce(t *testing.T) {
	t.Parallel()
	c := connect(t)
	must(t, c.Qos(1, 0, true))
	s := c.consume(c.queueWith("1", "2", "3", "4"))
	s.want("1")
	must(t, c.Qos(2, 0, true))
	d := s.want("2")
	must(t, c.Qos(1, 0, true))
	must(t, d.Ack(false))
	s.wantNothing()
	must(t, c.Qos(0, 0, true))
	s.want("3", "4")
}

func TestBothPrefetchLimitsApply(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queueWith("1", "2", "3", "4")
	c.prefetch(2)
	must(t, c.Qos(3, 0, true))
	c.consume(q).want("1", "2")
	second := c.consume(q)
	second.want("3")
	second.wantNothing()
}

func TestConsumerPrefetchLiftsTheChannelLimit(t *testing.T) {
	t.Parallel()
	c := connect(t)
	must(t, c.Qos(1, 0, true))
	c.prefetch(3)
	c.consume(c.queueWith("1", "2", "3")).want("1", "2", "3")
}

func TestFullConsumerIsPassedOver(t *testing.T) {
	eachQueueType(t, func(_ *testing.T, c *client) {
		q := c.queue(nil)
		c.prefetch(1)
		slow, fast := c.consume(q), c.sibling().consume(q)
		c.send(q, "1", "2", "3", "4")
		slow.want("1")
		fast.want("2", "3", "4")
	})
}

func TestPrefetchSizeIsNotImplemented(t *testing.T) {
	t.Parallel()
	w := openWire(t, usualTuning)
	w.send(1, basicQos, uint32(1024), uint16(1), noBits)
	w.refused(notImplemented("prefetch_size!=0 (1024)"))
}

func TestAutoAckWaitsForRoomInTheChannelsPrefetch(t *testing.T) {
	t.Parallel()
	c := connect(t)
	must(t, c.Qos(1, 0, true))
	held := c.consume(c.queueWith("held")).want("held")
	automatic := c.subscribe(c.queueWith("a", "b"), true, nil)
	automatic.wantNothing()
	must(t, held.Ack(false))
	automatic.want("a", "b")
}
