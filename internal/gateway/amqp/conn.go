package amqp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
	"github.com/ferrymq/ferry/internal/socket"
	"github.com/ferrymq/ferry/internal/wake"
)

// closeTimeout is how long a closing connection waits for its client.
const closeTimeout = 2 * time.Second

// errClientClosed ends a connection whose client asked for that.
var errClientClosed = errors.New("closed by the client")

// conn is one client's connection.
type conn struct {
	server *Server
	socket net.Conn
	log    *slog.Logger
	ctx    context.Context
	cancel context.CancelFunc
	pulse  pulse

	// Set by the handshake.
	client     clientTraits
	user       *broker.User
	session    *broker.Session
	frameMax   int
	channelMax int

	// The reader's own.
	in         input
	channels   map[uint16]*channel
	recent     *channel   // spares most frames the map
	touched    []*channel // those with something to flush
	unfinished int        // bytes of incomplete bodies and open transactions

	mu          sync.Mutex
	out         output
	interrupted error
}

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{
		server: s, socket: socket, log: s.log.With("client", socket.RemoteAddr().String()),
		in: input{source: socket, limit: handshakeFrameMax}, channels: map[uint16]*channel{},
		out: output{wake: wake.New(), progress: wake.New()},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	_ = socket.SetReadDeadline(time.Now().Add(handshakeTimeout)) // fails only on a closed socket, as would a read
	return c
}

func (c *conn) serve() {
	defer c.cancel()
	var writing sync.WaitGroup
	writing.Go(c.write)
	err := c.handshake()
	if err == nil {
		err = c.read()
	}
	c.pulse.stop()
	c.mu.Lock()
	if c.interrupted != nil && !errors.Is(err, errClientClosed) {
		err = c.interrupted
	}
	c.interrupted = err // no later interruption may move the deadlines
	c.mu.Unlock()
	c.release()
	c.sayGoodbye(err)
	c.finishOutput()
	writing.Wait()
	if errors.Is(err, errClientClosed) {
		c.awaitHangUp() // some clients go on writing after their close
	}
	_ = c.socket.Close() // nothing is left to send
}

// read handles frames until the connection must end, and returns why.
func (c *conn) read() error {
	var f wire.Frame
	c.in.source = socket.Moderate(c.socket, storing{c.session, &c.pulse})
	for {
		ok, err := c.in.next(&f)
		if ok {
			err = c.handle(&f)
		} else if err == nil {
			c.flush()
			c.pulse.listening()
			c.awaitRoom()
			err = c.in.fill()
			c.pulse.heard()
		}
		if err != nil {
			return err
		}
	}
}

func (c *conn) handle(f *wire.Frame) error {
	switch {
	case f.Type != wire.FrameHeartbeat && (f.Type < wire.FrameMethod || f.Type > wire.FrameBody):
		return refuse(wire.FrameError, "unknown frame type %d", f.Type)
	case (f.Type == wire.FrameHeartbeat) != (f.Channel == 0) && f.Type != wire.FrameMethod:
		return refuse(wire.UnexpectedFrame, "type %d frame on channel %d", f.Type, f.Channel)
	case f.Type == wire.FrameHeartbeat:
		return nil
	case f.Channel == 0:
		return c.handleConnectionMethod(f)
	}
	if c.recent == nil || c.recent.id != f.Channel {
		if c.recent = c.channels[f.Channel]; c.recent == nil {
			return c.openChannel(f)
		}
	}
	return c.recent.handle(f)
}

func (c *conn) handleConnectionMethod(f *wire.Frame) error {
	switch m, _ := f.Method(); m {
	case wire.ConnectionClose:
		return errClientClosed
	case wire.ConnectionUpdateSecret:
		// It renews a token that expires. A password does not, so there is nothing to do.
		c.send(0, wire.ConnectionUpdateSecretOk)
		return nil
	default:
		return blame(m, refuse(wire.ChannelError, "unexpected method in connection state running"))
	}
}

// flush hands the broker what the channels have gathered.
func (c *conn) flush() {
	for i, ch := range c.touched {
		ch.flush()
		c.touched[i] = nil
	}
	c.touched = c.touched[:0]
}

// catchUp lets the next request see the effect of every frame before it.
func (c *conn) catchUp() {
	c.flush()
	c.session.AwaitPublishes()
}

// release gives back all that the connection holds in the broker.
func (c *conn) release() {
	if c.session == nil {
		return
	}
	c.catchUp()
	var consumers []*broker.Consumer
	for _, ch := range c.channels {
		consumers = ch.end(consumers)
	}
	if err := errors.Join(c.session.Release(consumers), c.session.Close(), c.session.Sync()); err != nil {
		c.log.Warn("the connection was not cleanly released", "error", err)
	}
}

func (c *conn) sayGoodbye(cause error) {
	_ = c.socket.SetDeadline(time.Now().Add(closeTimeout)) // fails only on a closed socket
	e, isException := errors.AsType[*exception](cause)
	switch {
	case errors.Is(cause, errClientClosed):
		c.log.Debug("connection closed")
		c.send(0, wire.ConnectionCloseOk)
	case isException:
		level := slog.LevelWarn
		if e.code == wire.ConnectionForced {
			level = slog.LevelInfo
		}
		c.log.Log(c.ctx, level, "closing connection", "code", int(e.code), "cause", e.text)
		c.send(0, wire.ConnectionClose, e.closeArgs()...)
		c.awaitCloseOk()
	case errors.Is(cause, io.EOF) && c.user == nil:
		c.log.Debug("connection ended before login") // as a port check does
	default:
		c.log.Warn("connection lost", "cause", cause)
	}
}

// awaitCloseOk keeps reading, because closing a socket with unread data resets
// it, and the client would never see the reason.
func (c *conn) awaitCloseOk() {
	for f := (wire.Frame{}); ; {
		if err := c.in.await(&f); err != nil {
			if _, garbled := errors.AsType[*exception](err); garbled {
				c.awaitHangUp()
			}
			return
		}
		m, _ := f.Method()
		if isOurs := f.Type == wire.FrameMethod && f.Channel == 0; isOurs && m == wire.ConnectionClose {
			c.send(0, wire.ConnectionCloseOk)
			return
		} else if isOurs && m == wire.ConnectionCloseOk {
			return
		}
	}
}

// awaitHangUp reads until the client closes the socket, or the deadline passes.
func (c *conn) awaitHangUp() { _, _ = io.Copy(io.Discard, c.socket) }

// interrupt makes the reader end the connection, from any goroutine.
func (c *conn) interrupt(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.interrupted == nil {
		c.interrupted = cause
		_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // fails only on a closed socket
		// The reader may be waiting for the broker, which gets a moment to finish.
		time.AfterFunc(closeTimeout, c.cancel)
	}
}

// Evict implements broker.Client.
func (c *conn) Evict(reason string) { c.interrupt(refuse(wire.ConnectionForced, "%s", reason)) }

// Blocked implements broker.Client.
func (c *conn) Blocked(reason string) {
	if c.client.hearsBlocked && reason != "" {
		c.send(0, wire.ConnectionBlocked, reason)
	} else if c.client.hearsBlocked {
		c.send(0, wire.ConnectionUnblocked)
	}
}
