package compat

import (
	"math"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestWrongProtocolHeader(t *testing.T) {
	t.Parallel()
	for name, header := range map[string]string{"not AMQP": "NONSENSE", "unknown version": "AMQP\x00\x00\x0a\x00"} {
		run(t, name, func(t *testing.T) {
			w := dialWire(t)
			w.write([]byte(header))
			// RabbitMQ offers AMQP 1.0 here, so the version is left open.
			answer := w.untilHangUp()
			hasPrefix(t, "answer", answer, "AMQP")
			equal(t, "length of the answer", len(answer), len(protocolHeader))
		})
	}
}

func TestStalledHandshake(t *testing.T) {
	t.Parallel()
	silent, greeted := dialWire(t), startWire(t)
	equal(t, "sent to a silent client", silent.untilHangUp(), "")
	equal(t, "sent to a client that never logs in", greeted.untilHangUp(), "")
}

func declareFrame(arguments []byte) []byte {
	return frame(methodFrame, 1, queueDeclare, reserved, "", noBits, arguments)
}

func TestMalformedFrames(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		input []byte
		code  int
	}{
		"wrong end marker":       {pack(heartbeatFrame, uint16(0), uint32(0), uint8(0)), amqp.FrameError},
		"unknown frame type":     {frame(9, 1), amqp.FrameError},
		"huge frame size":        {pack(methodFrame, uint16(1), uint32(math.MaxUint32)), amqp.FrameError},
		"frame above frame-max":  {pack(bodyFrame, uint16(1), uint32(140000)), amqp.FrameError},
		"empty method":           {frame(methodFrame, 1), amqp.FrameError},
		"truncated method":       {frame(methodFrame, 1, basicQos, uint8(0)), amqp.FrameError},
		"bytes after a method":   {frame(methodFrame, 1, basicQos, uint64(0)), amqp.FrameError},
		"table beyond its frame": {declareFrame(pack(uint32(math.MaxUint32))), amqp.FrameError},
		"truncated header":       {pack(publishFrame("q"), frame(headerFrame, 1, basicClass)), amqp.FrameError},
		"heartbeat on a channel": {frame(heartbeatFrame, 1), amqp.UnexpectedFrame},
		"body on channel zero":   {frame(bodyFrame, 0, []byte("m")), amqp.UnexpectedFrame},
	} {
		run(t, name, func(t *testing.T) {
			w := openWire(t, usualTuning)
			w.write(tc.input)
			w.closedWith(tc.code)
		})
	}
}

func TestUndecodableMethods(t *testing.T) {
	t.Parallel()
	for name, input := range map[string][]byte{
		"unknown field type":      declareFrame(sized(field("k", '?'))),
		"string beyond its table": declareFrame(sized(field("k", 'S', uint32(math.MaxUint32)))),
	} {
		run(t, name, func(t *testing.T) {
			w := openWire(t, usualTuning)
			w.write(input)
			w.cutOff(amqp.FrameError, amqp.SyntaxError)
		})
	}
}

func TestUnknownMethod(t *testing.T) {
	t.Parallel()
	w := openWire(t, usualTuning)
	w.send(1, method(60<<16|999))
	w.cutOff(amqp.NotImplemented, amqp.CommandInvalid, amqp.FrameError)
}

func TestBodyBeyondItsDeclaredSize(t *testing.T) {
	t.Parallel()
	w := openWire(t, usualTuning)
	w.write(publishFrame("q"), contentHeader(1, 0), contentBody("long"))
	w.send(1, basicQos, uint32(0), uint16(0), noBits) // RabbitMQ notices only now
	w.closedWith(amqp.UnexpectedFrame, amqp.FrameError)
}

func TestFramesOutOfOrder(t *testing.T) {
	t.Parallel()
	qos := func(channel uint16) []byte {
		return frame(methodFrame, channel, basicQos, uint32(0), uint16(0), noBits)
	}
	for name, tc := range map[string]struct {
		input []byte
		want  refusal
	}{
		"header first": {contentHeader(1, 0),
			unexpectedFrame("expected method frame, got non method frame instead")},
		"body first": {contentBody("m"),
			unexpectedFrame("expected method frame, got non method frame instead")},
		"body for header": {pack(publishFrame("q"), contentBody("m")),
			unexpectedFrame("expected content header for class 60, got non content header frame instead")},
		"method for header": {pack(publishFrame("q"), qos(1)),
			unexpectedFrame("expected content header for class 60, got non content header frame instead")},
		"header of another class": {pack(publishFrame("q"), frame(headerFrame, 1, uint16(50), reserved, uint64(0), reserved)),
			unexpectedFrame("expected content header for class 60, got one for class 50 instead")},
		"method for body": {pack(publishFrame("q"), contentHeader(1, 0), qos(1)),
			unexpectedFrame("expected content body, got non content body frame instead")},
		"channel not open":       {qos(2), channelError("expected 'channel.open'")},
		"channel opened twice":   {frame(methodFrame, 1, channelOpen, ""), channelError("second 'channel.open' seen")},
		"method on channel zero": {qos(0), channelError("unexpected method in connection state running")},
	} {
		run(t, name, func(t *testing.T) {
			w := openWire(t, usualTuning)
			w.write(tc.input)
			w.refused(tc.want)
		})
	}
}

func tooLarge(size, limit uint64) refusal {
	return preconditionFailed("message size %d is larger than configured max size %d", size, limit)
}

func TestMessageAboveRabbitMQsLimit(t *testing.T) {
	t.Parallel()
	const limit = 16 << 20
	c := connect(t)
	q, msg := c.queue(nil), amqp.Publishing{Body: make([]byte, limit+1)}
	if external {
		c.refused(c.post("", q, msg), tooLarge(limit+1, limit))
		return
	}
	c.publish("", q, msg)
	equal(t, "size", len(c.get(q).Body), len(msg.Body))
}

func TestHugeDeclaredBodyIsRefusedBeforeItArrives(t *testing.T) {
	t.Parallel()
	if external {
		t.Skip("RabbitMQ waits for the body")
	}
	const limit = 128 << 20
	for _, size := range []uint64{limit + 1, math.MaxUint64} {
		w := openWire(t, usualTuning)
		w.write(publishFrame("q"), contentHeader(size, 0))
		w.refused(tooLarge(size, limit))
	}
}

func nestedTable(depth int) []byte {
	table := sized()
	for range depth {
		table = sized(field("k", 'F', table))
	}
	return table
}

func TestTooDeepATable(t *testing.T) {
	t.Parallel()
	if external {
		t.Skip("RabbitMQ limits a table only by the frame size")
	}
	w := openWire(t, usualTuning)
	w.write(declareFrame(nestedTable(5000)))
	w.closedWith(amqp.FrameError, amqp.SyntaxError)
}

func TestUnusualButValidFraming(t *testing.T) {
	t.Parallel()
	const fullFrame = 131072 - frameOverhead
	full := strings.Repeat("f", fullFrame)
	c := connect(t)
	q := c.queue(nil)
	w := openWire(t, usualTuning)

	// Other channels and heartbeats may come between the frames of a message.
	w.write(publishFrame(q), frame(heartbeatFrame, 0), contentHeader(3, 0), contentBody("a"))
	w.openChannel(2)
	w.write(contentBody(""), contentBody("bc"))
	for _, b := range pack(publishFrame(q), contentHeader(4, 0), contentBody("slow")) {
		w.write(b)
	}
	w.write(publishFrame(q), contentHeader(0, 0))
	w.write(publishFrame(q), contentHeader(fullFrame, 0), contentBody(full))
	c.drain(q, "abc", "slow", "", full)
}

func TestHalfAMessageIsDiscarded(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(nil)
	w := openWire(t, usualTuning)
	w.write(publishFrame(q), contentHeader(4, 0), contentBody("ha"))
	must(t, w.conn.Close())
	c.consume(q).wantNothing()
}

// Some clients forget that frame-max includes the framing itself.
func TestPayloadOfFrameMaxIsTolerated(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("f", int(usualTuning.FrameMax))
	c := connect(t)
	q := c.queue(nil)
	openWire(t, usualTuning).write(publishFrame(q), contentHeader(uint64(len(body)), 0), contentBody(body))
	c.drain(q, body)
}
