package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

const (
	minFrame, maxFrame = 4 << 10, 128 << 10

	amqpChannel = 1 // the only one
)

var errHungUp = errors.New("the broker dropped the connection")

// amqpConn is a connection with one channel. Its first error sticks in err, and
// later calls do nothing.
type amqpConn struct {
	socket   net.Conn
	timeout  time.Duration
	clock    *stopwatch
	frameMax int
	buf, in  []byte // in is the unparsed part of buf
	out      []byte // written before the next read from the socket
	err      error

	// What next found. It points into buf until next is called again.
	frame  wire.Frame
	method wire.Method   // zero unless it is a method frame
	at     time.Duration // when it was read from the socket
}

func dialAMQP(ctx context.Context, flags *AMQP, clock *stopwatch) (*amqpConn, error) {
	dialer := net.Dialer{Timeout: flags.Timeout}
	socket, err := dialer.DialContext(ctx, "tcp", flags.Addr)
	if err != nil {
		return nil, fmt.Errorf("reach a broker at --addr %s: %w", flags.Addr, err)
	}
	c := &amqpConn{socket: socket, timeout: flags.Timeout, clock: clock, buf: make([]byte, 2*maxFrame)}
	defer context.AfterFunc(ctx, c.hangUp)()
	if c.handshake(flags); c.err != nil {
		c.hangUp()
		return nil, fmt.Errorf("open virtual host %q at %s as %q: %w", flags.VHost, flags.Addr, flags.User, c.err)
	}
	return c, nil
}

func (c *amqpConn) handshake(flags *AMQP) {
	c.out = append(c.out, wire.ProtocolHeader...)
	c.await(wire.ConnectionStart)
	// Without this capability, a wrong password only drops the connection.
	capabilities := field.Table{}.Append("authentication_failure_close", field.Bool(true))
	properties := field.Table{}.Append("product", field.String("ferry bench")).Append("capabilities", capabilities.Value())
	c.send(wire.ConnectionStartOk, properties, "PLAIN", wire.LongString("\x00"+flags.User+"\x00"+flags.Password), "en_US")

	tune := c.await(wire.ConnectionTune)
	tune.Uint16() // the channel limit
	c.frameMax = int(max(min(cmp.Or(tune.Uint32(), maxFrame), maxFrame), minFrame))
	const noHeartbeats = uint16(0)
	c.send(wire.ConnectionTuneOk, uint16(amqpChannel), uint32(c.frameMax), noHeartbeats)
	c.call(wire.ConnectionOpen, flags.VHost, "", noFlags)
	c.call(wire.ChannelOpen, "")
}

// send queues a method, to be written before the next read.
func (c *amqpConn) send(m wire.Method, args ...any) {
	channel := uint16(amqpChannel)
	if m.Class() == wire.ConnectionOpen.Class() {
		channel = 0
	}
	c.out = wire.AppendMethod(c.out, channel, m, args...)
}

// call sends a method and returns its reply, whose id is the next one.
func (c *amqpConn) call(m wire.Method, args ...any) wire.Args {
	c.send(m, args...)
	return c.await(m + 1)
}

// await skips to a method and returns its arguments.
func (c *amqpConn) await(want wire.Method) wire.Args {
	if c.err != nil {
		return wire.Args{}
	}
	c.setDeadline(time.Now().Add(c.timeout))
	defer c.setDeadline(time.Time{})
	for c.next() {
		if c.method == want {
			_, args := c.frame.Method()
			return args
		}
	}
	if errors.Is(c.err, os.ErrDeadlineExceeded) {
		c.err = fmt.Errorf("the broker did not answer within %v", c.timeout)
	}
	return wire.Args{}
}

// next advances to the next frame, or reports false with the cause in err.
func (c *amqpConn) next() bool {
	for c.err == nil {
		size, err := c.frame.Cut(c.in, maxFrame)
		if err != nil {
			c.err = fmt.Errorf("the reply is not AMQP 0-9-1: %w", err)
			break
		}
		if size > len(c.in) {
			c.fill()
			continue
		}
		c.in, c.method = c.in[size:], 0
		if c.frame.Type == wire.FrameMethod {
			c.method, _ = c.frame.Method()
		}
		if c.method != wire.ConnectionClose && c.method != wire.ChannelClose {
			return true
		}
		_, args := c.frame.Method()
		code := args.Uint16()
		c.err = fmt.Errorf("the broker refused with %d %s", code, args.ShortString())
	}
	return false
}

func (c *amqpConn) fill() {
	if len(c.out) > 0 {
		n, err := c.socket.Write(c.out)
		if c.out, c.err = c.out[:copy(c.out, c.out[n:])], err; err != nil {
			return
		}
	}
	kept := copy(c.buf, c.in)
	n, err := c.socket.Read(c.buf[kept:])
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	c.in, c.at, c.err = c.buf[:kept+n], c.clock.now(), err
}

// interrupt fails the reads and writes of other goroutines, now and until resume.
func (c *amqpConn) interrupt() { c.setDeadline(time.Now()) }

// resume forgets an interruption, so that the connection can close politely.
func (c *amqpConn) resume() {
	if errors.Is(c.err, os.ErrDeadlineExceeded) {
		c.err = nil
	}
}

func (c *amqpConn) close() {
	c.call(wire.ConnectionClose, uint16(wire.Success), "", uint32(0))
	c.hangUp()
}

// These fail only on a socket that is closed already, as its next read will say.
func (c *amqpConn) setDeadline(t time.Time) { _ = c.socket.SetDeadline(t) }
func (c *amqpConn) hangUp()                 { _ = c.socket.Close() }
