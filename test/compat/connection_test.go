package compat

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestServerProperties(t *testing.T) {
	t.Parallel()
	properties := connect(t).conn.Properties
	if !external {
		equal[any](t, "product", properties["product"], "Ferry")
	}
	for _, name := range []string{"product", "version", "platform", "cluster_name", "copyright", "information"} {
		if value, _ := properties[name].(string); value == "" {
			t.Errorf("no %s in %v", name, properties)
		}
	}
	capabilities, _ := properties["capabilities"].(amqp.Table)
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify",
		"connection.blocked", "consumer_priorities", "authentication_failure_close", "per_consumer_qos",
		"direct_reply_to",
	} {
		equal[any](t, name, capabilities[name], true)
	}
}

func TestGreetingAndTuning(t *testing.T) {
	t.Parallel()
	w := dialWire(t)
	w.write([]byte(protocolHeader))
	start := w.expect(connectionStart)
	equal(t, "version", start.take(2), []byte{0, 9})
	start.take(int(start.uint32()))
	mechanisms := strings.Fields(string(start.take(int(start.uint32()))))
	equal(t, "offers PLAIN", slices.Contains(mechanisms, "PLAIN"), true)
	equal(t, "offers AMQPLAIN", slices.Contains(mechanisms, "AMQPLAIN"), true)
	equal(t, "locales", start, longString("en_US"))

	w.login("PLAIN", guestLogin)
	tune := w.expect(connectionTune)
	equal(t, "tuning", tuning{tune.uint16(), tune.uint32(), tune.uint16()}, tuning{2047, 131072, 60})
}

func badLogin(mechanism string) refusal {
	return loginRefused("Login was refused using authentication mechanism %s. For details see the broker logfile.", mechanism)
}

func TestLogin(t *testing.T) {
	t.Parallel()
	user := string(field("LOGIN", 'S', longString("guest")))
	password := func(s string) string { return string(field("PASSWORD", 'S', longString(s))) }
	for name, tc := range map[string]struct {
		mechanism, response string
		accepted            bool
	}{
		"plain":                    {"PLAIN", guestLogin, true},
		"plain, wrong password":    {"PLAIN", "\x00guest\x00wrong", false},
		"plain, empty password":    {"PLAIN", "\x00guest\x00", false},
		"plain, unknown user":      {"PLAIN", "\x00nobody\x00guest", false},
		"anonymous":                {"ANONYMOUS", "", true},
		"amqplain":                 {"AMQPLAIN", user + password("guest"), true},
		"amqplain, wrong password": {"AMQPLAIN", user + password("wrong"), false},
	} {
		run(t, name, func(t *testing.T) {
			w := startWire(t)
			w.login(tc.mechanism, tc.response)
			if tc.accepted {
				w.expect(connectionTune)
				return
			}
			w.refused(badLogin(tc.mechanism))
		})
	}
}

func TestIncompleteAMQPLAIN(t *testing.T) {
	t.Parallel()
	for _, only := range []string{"LOGIN", "PASSWORD"} {
		run(t, only, func(t *testing.T) {
			w := startWire(t)
			w.login("AMQPLAIN", string(field(only, 'S', longString("guest"))))
			w.cutOff(amqp.AccessRefused)
		})
	}
}

func TestFailedLoginIsSilentWithoutTheCapability(t *testing.T) {
	t.Parallel()
	w := startWire(t)
	w.send(0, connectionStartOk, sized(), "PLAIN", longString("\x00guest\x00wrong"), "en_US")
	equal(t, "answer", w.untilHangUp(), "")
}

func TestUnknownMechanism(t *testing.T) {
	t.Parallel()
	w := startWire(t)
	w.login("GUESSWORK", guestLogin)
	w.cutOff(amqp.CommandInvalid, amqp.AccessRefused)
}

func TestUnknownVirtualHost(t *testing.T) {
	t.Parallel()
	w := tuneWire(t, usualTuning)
	w.send(0, connectionOpen, "nowhere", "", noBits)
	equal(t, "blamed method", w.refused(notAllowed("vhost nowhere not found")), connectionOpen)
}

func TestTuningOutOfRange(t *testing.T) {
	t.Parallel()
	for name, tune := range map[string]tuning{
		"small frames":       {ChannelMax: 2047, FrameMax: 1024},
		"large frames":       {ChannelMax: 2047, FrameMax: 131073},
		"many channels":      {ChannelMax: 2048, FrameMax: 131072},
		"unlimited channels": {ChannelMax: 0, FrameMax: 131072},
	} {
		run(t, name, func(t *testing.T) { tuneWire(t, tune).cutOff(amqp.NotAllowed) })
	}
}

func TestChannelMaxCountsOpenChannels(t *testing.T) {
	t.Parallel()
	w := openWire(t, tuning{ChannelMax: 2, FrameMax: 131072})
	w.openChannel(500) // its number is not checked
	w.send(2, channelOpen, "")
	w.refused(notAllowed("number of channels opened (2) has reached the negotiated channel_max (2)"))
}

func TestDeliveriesRespectFrameMax(t *testing.T) {
	t.Parallel()
	const frameMax = 8192
	body := strings.Repeat("0123456789", 3000)
	q := connect(t).queueWith(body)
	w := openWire(t, tuning{ChannelMax: 1, FrameMax: frameMax})
	w.send(1, basicGet, reserved, q, noBits)
	w.expect(basicGetOk)
	_, chunks := w.content()
	for _, chunk := range chunks {
		equal(t, "frame fits", len(chunk)+frameOverhead <= frameMax, true)
	}
	equal(t, "body", string(bytes.Join(chunks, nil)), body)
}

func TestIdleConnectionGetsAHeartbeatEveryHalfInterval(t *testing.T) {
	t.Parallel()
	w := openWire(t, tuning{2047, 131072, 2})
	beat := func() time.Time {
		w.read(heartbeatFrame)
		w.write(frame(heartbeatFrame, 0))
		return time.Now()
	}
	first := beat()
	beat()
	beat()
	if gap := beat().Sub(first) / 3; gap < 700*time.Millisecond || gap > 1500*time.Millisecond {
		t.Fatalf("a heartbeat every %v, want one a second", gap)
	}
}

func TestSilentClientIsDropped(t *testing.T) {
	t.Parallel()
	w := openWire(t, tuning{2047, 131072, 1})
	start := time.Now()
	rest := w.untilHangUp()
	equal(t, "sent besides heartbeats", strings.ReplaceAll(rest, string(frame(heartbeatFrame, 0)), ""), "")
	if took := time.Since(start); took < time.Second || took > 6*time.Second {
		t.Fatalf("dropped after %v, want about two intervals", took)
	}
}

func TestCloseHandshake(t *testing.T) {
	t.Parallel()
	w := openWire(t, usualTuning)
	w.send(1, channelClose, uint16(200), "bye", method(0))
	w.expect(channelCloseOk)
	w.openChannel(1)
	w.send(0, connectionClose, uint16(200), "bye", method(0))
	w.expect(connectionCloseOk)
}

func TestCloseKeepsEarlierPublishes(t *testing.T) {
	t.Parallel()
	c, publisher := connect(t), connectPlain(t)
	q := c.queue(nil)
	publisher.send(q, slices.Repeat([]string{"m"}, 100)...)
	must(t, publisher.conn.Close())
	c.wantReady(q, 100)
}

func TestFailedChannelIgnoresAllButClose(t *testing.T) {
	t.Parallel()
	c := connect(t)
	q := c.queue(nil)
	w := openWire(t, usualTuning)
	w.send(1, basicGet, reserved, "missing", noBits)
	equal(t, "blamed method", w.refused(noQueue("missing")), basicGet)

	w.write(publishFrame(q), contentHeader(1, 0), contentBody("m"))
	w.send(1, basicGet, reserved, q, noBits)
	w.send(1, channelClose, uint16(200), "crossed", method(0))
	w.expect(channelCloseOk)
	w.send(1, channelCloseOk)
	w.openChannel(1)
	w.ping()
	c.drain(q)
}

func TestChannelFlow(t *testing.T) {
	t.Parallel()
	c := connect(t)
	must(t, c.Flow(true))
	c.refused(c.Flow(false), notImplemented("active=false"))
}

// Clients that began with AMQP 0-8 still send this.
func TestAccessRequest(t *testing.T) {
	t.Parallel()
	w := openWire(t, usualTuning)
	w.send(1, accessRequest, "/data", noBits)
	equal(t, "ticket", w.expect(accessRequestOk), pack(uint16(1)))
}

func TestUpdateSecret(t *testing.T) {
	t.Parallel()
	w := openWire(t, usualTuning)
	w.send(0, updateSecret, longString("any token"), "renewal")
	w.expect(updateSecretOk)
}

func TestLongReplyTextIsCut(t *testing.T) {
	t.Parallel()
	c := connect(t)
	name := strings.Repeat("n", 255)
	want := noQueue(name)
	want.Text = want.Text[:252] + "..."
	c.refused(errOf(c.passive(name)), want)
}

func TestClientMayWriteAfterItsClose(t *testing.T) {
	t.Parallel()
	w := openWire(t, usualTuning)
	w.send(0, connectionClose, uint16(200), "bye", method(0))
	w.expect(connectionCloseOk)
	for range 3 { // a closed socket would refuse the second
		w.write(publishFrame("q"), contentHeader(0, 0))
		time.Sleep(20 * time.Millisecond)
	}
}
