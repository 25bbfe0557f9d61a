package compat

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestPredeclaredExchanges(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for name, kind := range map[string]string{
		"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic",
		"amq.headers": "headers", "amq.match": "headers",
	} {
		must(t, c.passiveExchange(name))
		// The reserved prefix only stops an exchange from being created.
		must(t, c.ExchangeDeclare(name, kind, true, false, false, false, nil))
	}
	must(t, c.ExchangeDeclare("amq.rabbitmq.trace", "topic", true, false, true, false, nil))
}

func TestExchangeRefusals(t *testing.T) {
	t.Parallel()
	declare := func(name, kind string, args amqp.Table) func(*client) error {
		return func(c *client) error { return c.ExchangeDeclare(name, kind, true, false, false, false, args) }
	}
	remove := func(name string) func(*client) error {
		return func(c *client) error { return c.ExchangeDelete(name, false, false) }
	}
	onDefault := accessRefused("operation not permitted on the default exchange")
	for name, tc := range map[string]struct {
		request func(*client) error
		want    refusal
	}{
		"passive, missing":    {func(c *client) error { return c.passiveExchange("missing") }, noExchange("missing")},
		"reserved name":       {declare("amq.mine", "direct", nil), accessRefused("exchange name 'amq.mine' contains reserved prefix 'amq.*'")},
		"unknown type":        {declare("x", "no-such-type", nil), preconditionFailed("unknown exchange type 'no-such-type'")},
		"delete predeclared":  {remove("amq.direct"), accessRefused("deletion of system exchange 'amq.direct' in vhost '/' not allowed")},
		"delete reserved":     {remove("amq.mine"), accessRefused("deletion of system exchange 'amq.mine' in vhost '/' not allowed")},
		"declare default":     {declare("", "direct", nil), onDefault},
		"delete default":      {remove(""), onDefault},
		"passive default":     {func(c *client) error { return c.passiveExchange("") }, onDefault},
		"bind to default":     {func(c *client) error { return c.QueueBind(c.queue(nil), "k", "", false, nil) }, onDefault},
		"unbind from default": {func(c *client) error { return c.QueueUnbind(c.queue(nil), "k", "", nil) }, onDefault},
		"default as source":   {func(c *client) error { return c.ExchangeBind("amq.direct", "k", "", false, nil) }, onDefault},
		"default as target":   {func(c *client) error { return c.ExchangeBind("", "k", "amq.direct", false, nil) }, onDefault},
		"alternate is a number": {declare("x", "direct", amqp.Table{"alternate-exchange": int32(1)}),
			preconditionFailed("invalid type 'signedint' for arg 'alternate-exchange' in exchange 'x' in vhost '/'")},
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			c.refused(tc.request(c), tc.want)
		})
	}
}

func TestExchangeEquivalence(t *testing.T) {
	t.Parallel()
	for arg, tc := range map[string]struct {
		kind                          string
		durable, autoDelete, internal bool
		args                          amqp.Table
		received, current             string
	}{
		"type":        {kind: "topic", received: "'topic'", current: "'direct'"},
		"durable":     {kind: "direct", durable: true, received: "'true'", current: "'false'"},
		"auto_delete": {kind: "direct", autoDelete: true, received: "'true'", current: "'false'"},
		"internal":    {kind: "direct", internal: true, received: "'true'", current: "'false'"},
		"alternate-exchange": {kind: "direct", args: amqp.Table{"alternate-exchange": "other"},
			received: "the value 'other' of type 'longstr'", current: "none"},
	} {
		run(t, arg, func(t *testing.T) {
			c := connect(t)
			x := c.exchange("direct", nil)
			must(t, c.ExchangeDeclare(x, "direct", false, false, false, false, amqp.Table{"x-unknown": "ignored"}))
			must(t, c.ExchangeDeclarePassive(x, tc.kind, tc.durable, tc.autoDelete, tc.internal, false, tc.args))
			c.refused(c.ExchangeDeclare(x, tc.kind, tc.durable, tc.autoDelete, tc.internal, false, tc.args),
				inequivalent(arg, "exchange", x, tc.received, tc.current))
		})
	}
}

func TestDeleteExchangeDropsItsBindings(t *testing.T) {
	t.Parallel()
	c := connect(t)
	upstream, x := c.exchange("fanout", nil), c.exchange("fanout", nil)
	must(t, c.ExchangeBind(x, "", upstream, false, nil))
	c.boundQueue(x, "")
	must(t, c.ExchangeDelete(x, false, false))
	must(t, c.ExchangeDelete(x, false, false)) // deleting is idempotent

	must(t, c.ExchangeDeclare(x, "fanout", false, false, false, false, nil))
	equal(t, "routes by the old binding from it", c.routes(x, "", nil), false)
	c.boundQueue(x, "")
	equal(t, "routes by the old binding to it", c.routes(upstream, "", nil), false)
}

func TestDeleteExchangeIfUnused(t *testing.T) {
	t.Parallel()
	c := connect(t)
	source, target := c.exchange("direct", nil), c.exchange("direct", nil)
	must(t, c.ExchangeBind(target, "", source, false, nil))
	must(t, c.ExchangeDelete(target, true, false)) // being a target is not being used
	c.boundQueue(source, "k")
	c.refused(c.ExchangeDelete(source, true, false), preconditionFailed("exchange '%s' in vhost '/' in use", source))
}

func TestInternalExchange(t *testing.T) {
	t.Parallel()
	c := connect(t)
	front, internal := c.exchange("fanout", nil), exchangeName(t)
	must(t, c.ExchangeDeclare(internal, "fanout", false, false, true, false, nil))
	must(t, c.ExchangeBind(internal, "", front, false, nil))
	q := c.boundQueue(internal, "")
	c.publish(front, "", text("m"))
	c.drain(q, "m")
	c.refused(c.post(internal, "", text("m")),
		accessRefused("cannot publish to internal exchange '%s' in vhost '/'", internal))
}

func (c *client) autoDeleteExchange() string {
	c.t.Helper()
	x := exchangeName(c.t)
	must(c.t, c.ExchangeDeclare(x, "direct", false, true, false, false, nil))
	return x
}

func TestAutoDeleteExchangeGoesWithItsLastBinding(t *testing.T) {
	t.Parallel()
	c := connect(t)
	x := c.autoDeleteExchange()
	q := c.boundQueue(x, "a", "b")
	must(t, c.QueueUnbind(q, "a", x, nil))
	c.wantExchangeExists(x, true)
	must(t, c.QueueUnbind(q, "b", x, nil))
	c.wantExchangeExists(x, false)
}

func TestAutoDeleteExchangeStaysAsATarget(t *testing.T) {
	t.Parallel()
	c := connect(t)
	source, target := c.autoDeleteExchange(), c.autoDeleteExchange()
	must(t, c.ExchangeBind(target, "", source, false, nil))
	must(t, c.ExchangeUnbind(target, "", source, false, nil))
	c.wantExchangeExists(source, false)
	c.wantExchangeExists(target, true)
}

func TestAutoDeleteCascades(t *testing.T) {
	t.Parallel()
	c := connect(t)
	outer, inner, q := c.autoDeleteExchange(), c.autoDeleteExchange(), c.autoDeleteQueue()
	must(t, c.ExchangeBind(inner, "", outer, false, nil))
	c.bind(q, "", inner)
	must(t, c.Cancel(c.consume(q).tag, false))
	c.wantQueueExists(q, false)
	c.wantExchangeExists(inner, false)
	c.wantExchangeExists(outer, false)
}

func TestAlternateExchange(t *testing.T) {
	t.Parallel()
	c := connect(t)
	last := c.exchange("direct", nil)
	middle := c.exchange("direct", amqp.Table{"alternate-exchange": last})
	first := c.exchange("direct", amqp.Table{"alternate-exchange": middle})
	matched, spilled := c.boundQueue(first, "a"), c.boundQueue(last, "a", "b")

	c.publish(first, "a", text("a"))
	c.publish(first, "b", text("b"))
	c.drain(matched, "a")
	equal(t, "exchange", c.drain(spilled, "b")[0].Exchange, first)
	equal(t, "routes through the alternate", c.routes(first, "b", nil), true)
	equal(t, "routes with no match anywhere", c.routes(first, "c", nil), false)
}

func TestAlternateExchangeMissingOrCyclic(t *testing.T) {
	t.Parallel()
	c := connect(t)
	second := exchangeName(t)
	first := c.exchange("direct", amqp.Table{"alternate-exchange": second})
	equal(t, "routes with a missing alternate", c.routes(first, "k", nil), false)
	must(t, c.ExchangeDeclare(second, "direct", false, false, false, false, amqp.Table{"alternate-exchange": first}))
	equal(t, "routes round a cycle", c.routes(first, "k", nil), false)
}

func TestAlternateExchangeIsSkippedAfterAnyMatch(t *testing.T) {
	t.Parallel()
	c := connect(t)
	alternate, deadEnd := c.exchange("fanout", nil), c.exchange("fanout", nil)
	c.boundQueue(alternate, "")
	x := c.exchange("direct", amqp.Table{"alternate-exchange": alternate})
	must(t, c.ExchangeBind(deadEnd, "k", x, false, nil))
	equal(t, "routes", c.routes(x, "k", nil), false)
}

func TestExclusiveQueueTakesItsAutoDeleteExchangeAlong(t *testing.T) {
	t.Parallel()
	c, owner := connect(t), connect(t)
	x := c.autoDeleteExchange()
	owner.bind(owner.exclusiveQueue(), "", x)
	must(t, owner.conn.Close())
	c.wantExchangeExists(x, false)
}
