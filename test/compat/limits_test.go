package compat

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestOverflow(t *testing.T) {
	t.Parallel()
	type list = []string
	for name, tc := range map[string]struct {
		args               amqp.Table
		kept, dead, nacked list
	}{
		"drop-head by default":        {amqp.Table{"x-max-length": 2}, list{"cc", "dd"}, list{"aa", "bb"}, nil},
		"drop-head by bytes":          {amqp.Table{"x-max-length-bytes": 5, "x-overflow": "drop-head"}, list{"cc", "dd"}, list{"aa", "bb"}, nil},
		"drop-head at zero":           {amqp.Table{"x-max-length": 0}, nil, list{"aa", "bb", "cc", "dd"}, nil},
		"drop-head, too large":        {amqp.Table{"x-max-length-bytes": 1}, nil, list{"aa", "bb", "cc", "dd"}, nil},
		"tighter limit wins":          {amqp.Table{"x-max-length": 3, "x-max-length-bytes": 2}, list{"dd"}, list{"aa", "bb", "cc"}, nil},
		"reject-publish":              {amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"}, list{"aa", "bb"}, nil, list{"cc", "dd"}},
		"reject-publish by bytes":     {amqp.Table{"x-max-length-bytes": 5, "x-overflow": "reject-publish"}, list{"aa", "bb"}, nil, list{"cc", "dd"}},
		"reject-publish-dlx":          {amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish-dlx"}, list{"aa", "bb"}, list{"cc", "dd"}, list{"cc", "dd"}},
		"reject-publish-dlx by bytes": {amqp.Table{"x-max-length-bytes": 6, "x-overflow": "reject-publish-dlx"}, list{"aa", "bb", "cc"}, list{"dd"}, list{"dd"}},
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			q, dead := c.deadLettering(tc.args)
			var nacked list
			for _, body := range (list{"aa", "bb", "cc", "dd"}) {
				// Only bodies count towards the byte limit.
				if !c.offer("", q, true, amqp.Publishing{Body: []byte(body), MessageId: "weightless"}) {
					nacked = append(nacked, body)
				}
			}
			equal(t, "nacked", nacked, tc.nacked)
			equal(t, "returns", len(c.returns), 0)
			c.drain(q, tc.kept...)
			for _, d := range c.drain(dead, tc.dead...) {
				equal[any](t, "reason", d.Headers["x-first-death-reason"], "maxlen")
			}
		})
	}
}

func TestUnackedMessagesDoNotCountUntilRequeued(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, dead := c.deadLettering(amqp.Table{"x-max-length": 1})
	c.send(q, "old")
	held := c.get(q)
	c.send(q, "new")
	c.drain(dead)
	must(t, held.Reject(true))
	c.drain(dead, "old")
	c.drain(q, "new")
}

func TestRequeueMayOverfillARejectingQueue(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	c.send(q, "old")
	held := c.get(q)
	c.send(q, "new")
	must(t, held.Reject(true))
	c.drain(q, "old", "new")
	c.send(q, "room again")
}

func TestZeroLengthQueueStillFeedsAWaitingConsumer(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(amqp.Table{"x-max-length": 0})
	s := c.consume(q)
	c.send(q, "m")
	s.want("m")
}

func TestOneFullQueueNacksThePublish(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.exchange("fanout", nil)
	roomy := c.boundQueue(x, "")
	c.bind(c.queue(amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"}), "", x)
	equal(t, "acked", c.offer(x, "", false, text("m")), false)
	c.drain(roomy, "m")
}
