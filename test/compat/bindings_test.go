package compat

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestDirectRouting(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.exchange("direct", nil)
	one, two := c.boundQueue(x, "a", "*"), c.boundQueue(x, "a", "")
	for _, key := range []string{"a", "A", "b", "*", ""} {
		c.publish(x, key, text(key))
	}
	c.drain(one, "a", "*")
	c.drain(two, "a", "")
}

func TestFanoutRouting(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.exchange("fanout", nil)
	one, two := c.boundQueue(x, "a", "b"), c.boundQueue(x, "")
	c.publish(x, "other", text("m"))
	c.drain(one, "m")
	c.drain(two, "m")
}

func TestTopicRouting(t *testing.T) {
	t.Parallel()
	keys := []string{"", "a", "b", "a.b", "a.c", "a.b.c", "a.b.b.c", "a..c", "a.", "."}
	for pattern, want := range map[string][]string{
		"":      {""},
		"#":     keys,
		"#.#":   keys,
		"*":     {"a", "b"},
		"*.#":   keys[1:],
		"*.*":   {"a.b", "a.c", "a.", "."},
		"a.b":   {"a.b"},
		"a.":    {"a."},
		"a.*":   {"a.b", "a.c", "a."},
		"a.#":   {"a", "a.b", "a.c", "a.b.c", "a.b.b.c", "a..c", "a."},
		"a.*.c": {"a.b.c", "a..c"},
		"a.#.c": {"a.c", "a.b.c", "a.b.b.c", "a..c"},
		"#.b.#": {"b", "a.b", "a.b.c", "a.b.b.c"},
		"a*":    nil,
		"a#":    nil,
	} {
		run(t, fmt.Sprintf("[%s]", pattern), func(t *testing.T) {
			c := connect(t)
			x := c.exchange("topic", nil)
			q := c.boundQueue(x, pattern)
			for _, key := range keys {
				c.publish(x, key, text(key))
			}
			c.drain(q, want...)
		})
	}
}

func TestHeadersRouting(t *testing.T) {
	t.Parallel()
	type table = amqp.Table
	for name, tc := range map[string]struct {
		binding      table
		hits, misses []table
	}{
		"all by default": {table{"a": "1", "b": "2"},
			[]table{{"a": "1", "b": "2", "c": "3"}}, []table{nil, {"a": "1"}, {"a": "1", "b": "3"}}},
		"any":              {table{"x-match": "any", "a": "1", "b": "2"}, []table{{"a": "0", "b": "2"}}, []table{nil, {"a": "2"}}},
		"all of nothing":   {table{"x-match": "all"}, []table{nil, {"a": "1"}}, nil},
		"any of nothing":   {table{"x-match": "any"}, nil, []table{nil, {"a": "1"}}},
		"all skips x-":     {table{"x-a": "1"}, []table{nil, {"x-a": "2"}}, nil},
		"any skips x-":     {table{"x-match": "any", "x-a": "1"}, nil, []table{{"x-a": "1"}}},
		"all-with-x":       {table{"x-match": "all-with-x", "x-a": "1", "b": "2"}, []table{{"x-a": "1", "b": "2"}}, []table{{"b": "2"}}},
		"any-with-x":       {table{"x-match": "any-with-x", "x-a": "1", "b": "2"}, []table{{"x-a": "1"}}, []table{{"x-a": "2"}}},
		"void is presence": {table{"a": nil}, []table{{"a": "1"}, {"a": nil}}, []table{nil, {"b": "1"}}},
		"integer widths":   {table{"n": int32(1)}, []table{{"n": int8(1)}, {"n": int64(1)}}, []table{{"n": "1"}, {"n": true}}},
		"bytes as text":    {table{"a": "1"}, []table{{"a": []byte("1")}}, nil},
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			x := c.exchange("headers", nil)
			must(t, c.QueueBind(c.queue(nil), "ignored", x, false, tc.binding))
			for _, headers := range tc.hits {
				equal(t, fmt.Sprintf("routes %#v", headers), c.routes(x, "", headers), true)
			}
			for _, headers := range tc.misses {
				equal(t, fmt.Sprintf("routes %#v", headers), c.routes(x, "", headers), false)
			}
		})
	}
}

func TestInvalidHeadersMatch(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.refused(c.QueueBind(c.queue(nil), "", "amq.headers", false, amqp.Table{"x-match": "most"}),
		preconditionFailed(`Invalid x-match field value <<"most">>; expected all, any, all-with-x, or any-with-x`))
	c = c.sibling()
	c.refused(c.QueueBind(c.queue(nil), "", "amq.headers", false, amqp.Table{"x-match": 1}),
		preconditionFailed("Invalid x-match field type signedint (value 1); expected longstr"))
}

func TestBindingIdentityIncludesArguments(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.exchange("direct", nil)
	q := c.boundQueue(x, "k", "k")
	args := amqp.Table{"a": "1", "b": "2", "c": "3"}
	must(t, c.QueueBind(q, "k", x, false, args))
	c.publish(x, "k", text("once"))
	c.drain(q, "once")

	must(t, c.QueueUnbind(q, "k", x, nil))
	equal(t, "routes with one binding left", c.routes(x, "k", nil), true)
	must(t, c.QueueUnbind(q, "k", x, args))
	equal(t, "routes with none left", c.routes(x, "k", nil), false)
}

func TestBindMissingEnds(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x, q := c.exchange("direct", nil), c.queue(nil)
	for name, tc := range map[string]struct {
		request func(*client) error
		want    refusal
	}{
		"queue":    {func(c *client) error { return c.QueueBind("no-q", "", x, false, nil) }, noQueue("no-q")},
		"exchange": {func(c *client) error { return c.QueueBind(q, "", "no-x", false, nil) }, noExchange("no-x")},
		"both":     {func(c *client) error { return c.QueueBind("no-q", "", "no-x", false, nil) }, noExchange("no-x")},
		"source":   {func(c *client) error { return c.ExchangeBind(x, "", "no-x", false, nil) }, noExchange("no-x")},
		"target":   {func(c *client) error { return c.ExchangeBind("no-x", "", x, false, nil) }, noExchange("no-x")},
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			c.refused(tc.request(c), tc.want)
		})
	}
}

func TestUnbindWhatIsNotThere(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x, q := c.exchange("direct", nil), c.queue(nil)
	must(t, c.QueueUnbind(q, "k", x, nil))
	must(t, c.QueueUnbind("missing", "k", x, nil))
	must(t, c.QueueUnbind(q, "k", "missing", nil))
	must(t, c.ExchangeUnbind("missing", "k", x, false, nil))
	must(t, c.ExchangeUnbind(x, "k", "missing", false, nil))
}

func TestExchangeToExchange(t *testing.T) {
	t.Parallel()
	c := connect(t)
	source, target := c.exchange("topic", nil), c.exchange("direct", nil)
	must(t, c.ExchangeBind(target, "a.*", source, false, nil))
	q := c.boundQueue(target, "a.b", "b.b")
	for _, key := range []string{"a.b", "a.c", "b.b"} {
		c.publish(source, key, text(key))
	}
	equal(t, "exchange", c.drain(q, "a.b")[0].Exchange, source)
	must(t, c.ExchangeUnbind(target, "a.*", source, false, nil))
	equal(t, "routes after the unbind", c.routes(source, "a.b", nil), false)
}

func TestExchangeCycleDeliversOnce(t *testing.T) {
	t.Parallel()
	c := connect(t)
	a, b := c.exchange("fanout", nil), c.exchange("fanout", nil)
	for _, pair := range [][2]string{{a, a}, {a, b}, {b, a}} {
		must(t, c.ExchangeBind(pair[0], "", pair[1], false, nil))
	}
	q := c.boundQueue(a, "")
	c.bind(q, "", b)
	c.publish(a, "", text("m"))
	c.drain(q, "m")
}

func TestTopologyWithoutWaiting(t *testing.T) {
	t.Parallel()
	c := connect(t)
	a, b, q := exchangeName(t), exchangeName(t), queueName(t)
	must(t, c.ExchangeDeclare(a, "fanout", false, false, false, true, nil))
	must(t, c.ExchangeDeclare(b, "fanout", false, false, false, true, nil))
	must(t, errOf(c.QueueDeclare(q, true, false, false, true, nil)))
	must(t, c.ExchangeBind(b, "", a, true, nil))
	must(t, c.QueueBind(q, "", b, true, nil))
	c.publish(a, "", text("m"))
	c.wantReady(q, 1)

	must(t, errOf(c.QueuePurge(q, true)))
	must(t, c.ExchangeUnbind(b, "", a, true, nil))
	must(t, c.ExchangeDelete(b, false, true))
	c.wantReady(q, 0)
	must(t, errOf(c.QueueDelete(q, false, false, true)))
	c.refused(errOf(c.passive(q)), noQueue(q))
}

func TestUnbindLeavesOverlappingTopicPatterns(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.exchange("topic", nil)
	q := c.boundQueue(x, "a.b", "a.b.c", "a.#")
	c.publish(x, "a.b", text("once"))
	must(t, c.QueueUnbind(q, "a.#", x, nil))
	must(t, c.QueueUnbind(q, "a.b", x, nil))
	c.publish(x, "a.b", text("unbound"))
	c.publish(x, "a.b.c", text("still bound"))
	c.drain(q, "once", "still bound")
}
