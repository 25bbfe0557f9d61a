package compat

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestInvalidQueueArguments(t *testing.T) {
	t.Parallel()
	const tenYears int64 = 315_360_000_000
	for _, tc := range []struct {
		arg    string
		value  any
		reason string
	}{
		{"x-message-ttl", "1000", `"expected integer, got longstr"`},
		{"x-message-ttl", 1.5, `"expected integer, got double"`},
		{"x-message-ttl", nil, `"expected integer, got void"`},
		{"x-message-ttl", -1, "{value_negative,-1}"},
		{"x-message-ttl", tenYears + 1, "{value_too_large,315360000001}"},
		{"x-expires", true, `"expected integer, got bool"`},
		{"x-expires", 0, "{value_zero,0}"},
		{"x-expires", -1, "{value_negative,-1}"},
		{"x-max-length", "1", `"expected integer, got longstr"`},
		{"x-max-length", -1, "{value_negative,-1}"},
		{"x-max-length-bytes", -1, "{value_negative,-1}"},
		{"x-max-priority", -1, "{value_negative,-1}"},
		{"x-max-priority", 256, "{max_value_exceeded,256}"},
		{"x-overflow", "spill", "invalid_overflow"},
		{"x-overflow", 1, "{unacceptable_type,signedint}"},
		{"x-dead-letter-routing-key", "k", "routing_key_but_no_dlx_defined"},
		{"x-single-active-consumer", "true", "{unacceptable_type,longstr}"},
		{"x-queue-mode", "eager", `"unsupported queue mode 'eager'"`},
		{"x-queue-type", "heap", `"unsupported queue type 'heap'"`},
	} {
		run(t, fmt.Sprint(tc.arg, "=", tc.value), func(t *testing.T) {
			c := connect(t)
			q := queueName(t)
			c.refused(c.declare(q, amqp.Table{tc.arg: tc.value}),
				preconditionFailed("invalid arg '%s' for queue '%s' in vhost '/': %s", tc.arg, q, tc.reason))
			c.wantQueueExists(q, false)
		})
	}
}

func TestDeadLetterExchangeMustBeAString(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := queueName(t)
	c.refused(c.declare(q, amqp.Table{"x-dead-letter-exchange": int64(1)}),
		preconditionFailed("invalid type 'long' for arg 'x-dead-letter-exchange' in queue '%s' in vhost '/'", q))
}

func TestAcceptedQueueArguments(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for _, args := range []amqp.Table{
		{"x-message-ttl": int64(1) << 33, "x-expires": int64(1) << 33},
		{"x-max-priority": 0},
		{"x-max-priority": 255},
		{"x-dead-letter-exchange": "missing"},
		{"x-queue-mode": "lazy", "x-queue-version": 2, "x-queue-leader-locator": "balanced"},
		{"x-ha-policy": "all", "custom": amqp.Table{"a": []any{"b"}}},
		{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1, "x-delivery-limit": -1},
	} {
		q := c.queue(args)
		must(t, c.declare(q, args))
		c.send(q, "m")
		c.drain(q, "m")
	}
}

func TestEquivalentQueueArguments(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(amqp.Table{"x-max-length": int32(5), "custom": "a"})
	for _, width := range []any{int8(5), uint8(5), int16(5), int64(5)} {
		must(t, c.declare(q, amqp.Table{"x-max-length": width}))
	}
	must(t, c.declare(q, amqp.Table{"x-max-length": 5, "x-queue-type": "classic", "custom": "b"}))
}

func TestInequivalentQueueArguments(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		arg               string
		first, second     any // nil leaves the argument out
		received, current string
	}{
		{"x-message-ttl", 1000, 2000, "'2000'", "'1000'"},
		{"x-message-ttl", 1000, int64(2000), "'2000'", "'1000'"},
		{"x-message-ttl", nil, 1000, "the value '1000' of type 'signedint'", "none"},
		{"x-message-ttl", int64(1000), nil, "none", "the value '1000' of type 'long'"},
		{"x-expires", 60000, 70000, "'70000'", "'60000'"},
		{"x-max-length", nil, int16(1), "the value '1' of type 'short'", "none"},
		{"x-max-length-bytes", 1, 2, "'2'", "'1'"},
		{"x-max-priority", nil, int8(5), "the value '5' of type 'byte'", "none"},
		{"x-overflow", nil, "drop-head", "the value 'drop-head' of type 'longstr'", "none"},
		{"x-dead-letter-exchange", "a", "b", "'b'", "'a'"},
		{"x-dead-letter-exchange", "", nil, "none", "the value '' of type 'longstr'"},
		{"x-single-active-consumer", nil, false, "the value 'false' of type 'bool'", "none"},
		{"x-queue-mode", "lazy", nil, "none", "the value 'lazy' of type 'longstr'"},
		{"x-queue-type", nil, "quorum", "'quorum'", "'classic'"},
		{"x-queue-type", "quorum", "classic", "'classic'", "'quorum'"},
		{"x-queue-type", "quorum", nil, "'classic'", "'quorum'"},
	} {
		only := func(value any) amqp.Table {
			if value == nil {
				return nil
			}
			return amqp.Table{tc.arg: value}
		}
		run(t, fmt.Sprint(tc.arg, " ", tc.first, " then ", tc.second), func(t *testing.T) {
			c := connect(t)
			q := c.queue(only(tc.first))
			c.refused(c.declare(q, only(tc.second)), inequivalent(tc.arg, "queue", q, tc.received, tc.current))
		})
	}
}

func TestQuorumQueueMustBeDurableAndShared(t *testing.T) {
	t.Parallel()
	for property, tc := range map[string]struct{ durable, autoDelete, exclusive bool }{
		"non-durable":     {},
		"auto-delete":     {durable: true, autoDelete: true},
		"exclusive-owner": {durable: true, exclusive: true},
	} {
		run(t, property, func(t *testing.T) {
			c := connect(t)
			q := uniqueName()
			c.refused(errOf(c.QueueDeclare(q, tc.durable, tc.autoDelete, tc.exclusive, false, amqp.Table{"x-queue-type": "quorum"})),
				preconditionFailed("invalid property '%s' for queue '%s' in vhost '/'", property, q))
		})
	}
}

func TestInequivalentDeliveryLimit(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.queueType = "quorum"
	q := c.queue(amqp.Table{"x-delivery-limit": 1})
	c.refused(c.declare(q, amqp.Table{"x-delivery-limit": 2}), inequivalent("x-delivery-limit", "queue", q, "'2'", "'1'"))
}
