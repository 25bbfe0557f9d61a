package compat

import (
	"bytes"
	"crypto/rand"
	"math"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func everyProperty() amqp.Publishing {
	return amqp.Publishing{
		Headers:         amqp.Table{"k": "v"},
		ContentType:     "text/plain",
		ContentEncoding: "identity",
		DeliveryMode:    amqp.Persistent,
		Priority:        7,
		CorrelationId:   "correlation",
		ReplyTo:         "replies",
		Expiration:      "600000",
		MessageId:       "id",
		Timestamp:       time.Unix(1_700_000_000, 0),
		Type:            "kind",
		UserId:          "guest",
		AppId:           "app",
		Body:            []byte("body"),
	}
}

func asPublished(d amqp.Delivery) amqp.Publishing {
	return amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
		DeliveryMode: d.DeliveryMode, Priority: d.Priority, CorrelationId: d.CorrelationId,
		ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
		Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
}

func TestPropertiesArriveUnchanged(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		q := c.queue(nil)
		s := c.consume(q)
		for _, msg := range []amqp.Publishing{everyProperty(), text("bare")} {
			c.publish("", q, msg)
			equal(t, "message", asPublished(s.next()), msg)
		}
	})
}

// The names are in order because RabbitMQ sorts a table when it rewrites one.
var everyFieldType = [][]byte{
	field("A", 'A', sized(byte('I'), int32(1), byte('S'), longString("two"), byte('V'), byte('A'), sized())),
	field("B", 'B', uint8(math.MaxUint8)),
	field("D", 'D', uint8(2), uint32(12345)),
	field("F", 'F', nestedTable(16)),
	field("I", 'I', int32(math.MinInt32)),
	field("S", 'S', longString("not UTF-8: \xff\x00")),
	field("T", 'T', uint64(1_700_000_000)),
	field("V", 'V'),
	field("b", 'b', int8(math.MinInt8)),
	field("d", 'd', math.Pi),
	field("f", 'f', float32(1.5)),
	field("i", 'i', uint32(math.MaxUint32)),
	field("l", 'l', int64(math.MinInt64)),
	field("s", 's', int16(math.MinInt16)),
	field("t", 't', true),
	field("u", 'u', uint16(math.MaxUint16)),
	field("x", 'x', longString("\x00\x01")),
}

func TestEveryFieldTypeSurvives(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q, dead := c.deadLettering(nil)
	headers := sized(bytes.Join(everyFieldType, nil))
	w := openWire(t, usualTuning)
	fetch := func(queue string) []byte {
		c.wantReady(queue, 1)
		w.send(1, basicGet, reserved, queue, noBits)
		w.expect(basicGetOk)
		properties, _ := w.content()
		return properties
	}
	w.write(publishFrame(q), contentHeader(0, headersFlag, headers))
	equal(t, "properties", fetch(q), pack(headersFlag, headers))

	w.send(1, basicReject, uint64(1), noBits)
	rewritten := fetch(dead)
	for _, f := range everyFieldType {
		if !bytes.Contains(rewritten, f) {
			t.Errorf("dead-lettering changed the field %q", f)
		}
	}
}

func TestBodySizes(t *testing.T) {
	eachQueueType(t, func(t *testing.T, c *client) {
		const fullFrame = 131072 - frameOverhead
		q := c.queue(nil)
		for _, size := range []int{0, 1, fullFrame, fullFrame + 1, 3 << 20} {
			body := make([]byte, size)
			must(t, errOf(rand.Read(body)))
			c.publish("", q, amqp.Publishing{Body: body, DeliveryMode: amqp.Persistent})
			if !bytes.Equal(c.get(q).Body, body) {
				t.Errorf("a body of %d bytes changed", size)
			}
		}
	})
}

func TestPublishRefusals(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		exchange string
		msg      amqp.Publishing
		want     refusal
	}{
		"missing exchange": {"missing", text("m"), noExchange("missing")},
		"another user's id": {"", amqp.Publishing{UserId: "mallory"},
			preconditionFailed("user_id property set to 'mallory' but authenticated user was 'guest'")},
		"expiration in words": {"", amqp.Publishing{Expiration: "soon"},
			preconditionFailed("invalid expiration 'soon': no_integer")},
		"expiration with a fraction": {"", amqp.Publishing{Expiration: "1.5"},
			preconditionFailed(`invalid expiration '1.5': {leftover_string,".5"}`)},
		"negative expiration": {"", amqp.Publishing{Expiration: "-1"},
			preconditionFailed("invalid expiration '-1': {value_negative,-1}")},
		"expiration beyond ten years": {"", amqp.Publishing{Expiration: "315360000001"},
			preconditionFailed("invalid expiration '315360000001': {value_too_large,315360000001}")},
		"CC is not an array": {"", amqp.Publishing{Headers: amqp.Table{"CC": "q"}},
			preconditionFailed(`invalid message: {unacceptable_type_in_header,"CC",longstr}`)},
		"BCC is not an array": {"", amqp.Publishing{Headers: amqp.Table{"BCC": 1}},
			preconditionFailed(`invalid message: {unacceptable_type_in_header,"BCC",signedint}`)},
	} {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			c.refused(c.post(tc.exchange, "nowhere", tc.msg), tc.want)
		})
	}
}

func TestImmediateIsNotImplemented(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.refused(c.PublishWithContext(t.Context(), "", "q", false, true, text("m")), notImplemented("immediate=true"))
}

func TestMandatoryReturn(t *testing.T) {
	t.Parallel()
	c := connectPlain(t)
	x := c.exchange("direct", nil)
	c.publish(x, "k", text("dropped"))
	c.offer(x, "k", true, amqp.Publishing{MessageId: "id", Headers: amqp.Table{"k": "v"}, Body: []byte("returned")})
	equal(t, "return", receive(t, "a return", c.returns), amqp.Return{
		ReplyCode: amqp.NoRoute, ReplyText: "NO_ROUTE", Exchange: x, RoutingKey: "k",
		MessageId: "id", Headers: amqp.Table{"k": "v"}, Body: []byte("returned"),
	})
}

func TestCarbonCopies(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"direct", "topic"} {
		run(t, kind, func(t *testing.T) {
			c := connect(t)
			x := c.exchange(kind, nil)
			queues := []string{c.boundQueue(x, "to", "cc"), c.boundQueue(x, "cc"), c.boundQueue(x, "bcc")}
			cc := []any{"cc", int32(1)} // what is not a string is skipped
			c.publish(x, "to", amqp.Publishing{Headers: amqp.Table{"CC": cc, "BCC": []any{"bcc"}}})
			for _, q := range queues {
				d := c.drain(q, "")[0]
				equal(t, "routing key", d.RoutingKey, "to")
				equal(t, "headers", d.Headers, amqp.Table{"CC": cc})
			}
		})
	}
}

func TestCarbonCopiesOnTheDefaultExchange(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(nil)
	equal(t, "routes", c.routes("", "missing", amqp.Table{"CC": []any{q}, "BCC": []any{q}}), true)
	c.drain(q, "")
}

func TestEmptyExpirationIsNotAnAbsentOne(t *testing.T) {
	t.Parallel()
	const expirationFlag = 1 << 8
	w := openWire(t, usualTuning)
	w.write(publishFrame("nowhere"), contentHeader(0, expirationFlag, ""))
	equal(t, "blamed method", w.refused(preconditionFailed("invalid expiration '': no_integer")), basicPublish)
}
