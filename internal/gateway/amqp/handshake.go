package amqp

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
	"github.com/ferrymq/ferry/internal/version"
)

const (
	handshakeTimeout  = 10 * time.Second
	handshakeFrameMax = 32 << 10

	// What the server offers. A client may ask for less.
	maxChannels      = 2047
	maxFrame         = 128 << 10
	minFrame         = 4096
	heartbeatSeconds = 60
)

// compatibleVersion is the RabbitMQ whose behaviour Ferry has. Clients parse the
// version property to choose among features.
const compatibleVersion = "4.2.0"

var serverProperties = sync.OnceValue(func() field.Table {
	var capabilities field.Table
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		capabilities = capabilities.Append(name, field.Bool(true))
	}
	return field.Table{}.
		Append("capabilities", capabilities.Value()).
		Append("cluster_name", field.String(broker.NodeName())).
		Append("copyright", field.String("The Ferry authors")).
		Append("information", field.String("A message broker for RabbitMQ clients")).
		Append("platform", field.String(runtime.Version())).
		Append("product", field.String("Ferry")).
		Append("version", field.String(compatibleVersion)).
		Append("ferry_version", field.String(version.String()))
})

// clientTraits is what a client's properties say about how to treat it.
type clientTraits struct {
	hearsBlocked, hearsCancel, hearsLoginFailure bool
	// retunesPrefetch marks Celery's library. To a server not named RabbitMQ it sends
	// per-consumer limits, and expects them to reach consumers that already exist.
	retunesPrefetch bool
}

func traitsOf(properties field.Table) clientTraits {
	capabilities := properties.Get("capabilities").Table()
	return clientTraits{
		hearsBlocked:      capabilities.Get("connection.blocked").IsTrue(),
		hearsCancel:       capabilities.Get("consumer_cancel_notify").IsTrue(),
		hearsLoginFailure: capabilities.Get("authentication_failure_close").IsTrue(),
		retunesPrefetch:   string(properties.Get("product").Data) == "py-amqp",
	}
}

func (c *conn) handshake() error {
	for _, step := range []func() error{c.greet, c.login, c.tune, c.open} {
		if err := step(); errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("the handshake did not finish within %v", handshakeTimeout)
		} else if err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.interrupted != nil {
		return c.interrupted
	}
	return c.socket.SetReadDeadline(time.Time{})
}

func (c *conn) greet() error {
	header := make([]byte, len(wire.ProtocolHeader))
	if _, err := io.ReadFull(c.socket, header); err != nil {
		return err
	}
	// The second spelling is 0-9, which older libraries send for the same protocol.
	if string(header) != wire.ProtocolHeader && string(header) != "AMQP\x01\x01\x00\x09" {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.out.queue(append(c.out.frames, wire.ProtocolHeader...))
		return fmt.Errorf("the client does not speak AMQP 0-9-1: it began with %q", header)
	}
	c.send(0, wire.ConnectionStart, uint8(0), uint8(9), serverProperties(), wire.LongString("PLAIN AMQPLAIN ANONYMOUS"), wire.LongString("en_US"))
	return nil
}

// expect reads the next step of the handshake.
func (c *conn) expect(want wire.Method) (*wire.Args, error) {
	f := wire.Frame{Type: wire.FrameHeartbeat}
	for f.Type == wire.FrameHeartbeat {
		if err := c.in.await(&f); err != nil {
			return nil, err
		}
	}
	switch m, args := f.Method(); {
	case f.Type != wire.FrameMethod || f.Channel != 0:
		return nil, refuse(wire.ChannelError, "type %d frame on channel %d before the connection is open", f.Type, f.Channel)
	case m == wire.ConnectionClose:
		return nil, errClientClosed
	case m != want:
		return nil, blame(m, refuse(wire.CommandInvalid, "expected %s during the handshake, got %s", want, m))
	default:
		return &args, nil
	}
}

func (c *conn) login() error {
	args, err := c.expect(wire.ConnectionStartOk)
	if err != nil {
		return err
	}
	properties, mechanism, response, _ := args.Table(), args.ShortString(), args.LongBytes(), args.ShortBytes()
	if err := complete(args); err != nil {
		return err
	}
	c.client = traitsOf(properties)
	var name, secret string
	switch mechanism {
	case "PLAIN":
		if parts := strings.SplitN(string(response), "\x00", 3); len(parts) == 3 {
			name, secret = parts[1], parts[2]
		}
	case "AMQPLAIN":
		name, secret = string(field.Table(response).Get("LOGIN").Data), string(field.Table(response).Get("PASSWORD").Data)
	case "ANONYMOUS":
		name, secret = broker.Guest, broker.Guest
	default:
		return refuse(wire.CommandInvalid, "unknown authentication mechanism '%s'", mechanism)
	}
	if c.user, err = c.server.broker.Login(name, secret); err == nil {
		return nil
	} else if !c.client.hearsLoginFailure {
		return fmt.Errorf("login refused: %w", err)
	}
	c.log.Warn("login refused", "cause", err)
	return refuse(wire.AccessRefused, "Login was refused using authentication mechanism %s. For details see the broker logfile.", mechanism)
}

func (c *conn) tune() error {
	c.send(0, wire.ConnectionTune, uint16(maxChannels), uint32(maxFrame), uint16(heartbeatSeconds))
	args, err := c.expect(wire.ConnectionTuneOk)
	if err != nil {
		return err
	}
	channels, frame, heartbeat := args.Uint16(), args.Uint32(), args.Uint16()
	if err := complete(args); err != nil {
		return err
	} else if channels == 0 || channels > maxChannels {
		return blame(wire.ConnectionTuneOk, refuse(wire.NotAllowed, "negotiated channel_max = %d is not between 1 and %d", channels, maxChannels))
	} else if frame < minFrame || frame > maxFrame {
		return blame(wire.ConnectionTuneOk, refuse(wire.NotAllowed, "negotiated frame_max = %d is not between %d and %d", frame, minFrame, maxFrame))
	}
	// Some clients forget that frame_max includes the framing, so it bounds the payload.
	c.channelMax, c.frameMax, c.in.limit = int(channels), int(frame), int(frame)
	c.pulse.heard()
	if heartbeat > 0 {
		c.beat(time.Duration(heartbeat) * time.Second)
	}
	return nil
}

func (c *conn) open() error {
	args, err := c.expect(wire.ConnectionOpen)
	if err != nil {
		return err
	}
	namespace, _, _ := args.ShortString(), args.ShortBytes(), args.Bits()
	if err := complete(args); err != nil {
		return err
	}
	if c.session, err = c.server.broker.Connect(c.ctx, c.user, namespace, c); err != nil {
		return blame(wire.ConnectionOpen, err)
	}
	c.log = c.log.With("user", c.user.Name, "vhost", namespace)
	c.log.Debug("connection opened")
	c.send(0, wire.ConnectionOpenOk, "")
	return nil
}
