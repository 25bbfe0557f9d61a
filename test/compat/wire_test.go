package compat

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"
)

const (
	protocolHeader = "AMQP\x00\x00\x09\x01"

	methodFrame    uint8 = 1
	headerFrame    uint8 = 2
	bodyFrame      uint8 = 3
	heartbeatFrame uint8 = 8
	frameEnd       uint8 = 0xCE
	frameOverhead        = 8

	basicClass  uint16 = 60
	headersFlag uint16 = 1 << 13
	reserved    uint16 = 0
	noBits      uint8  = 0
)

// A method is a class id and a method id, as they follow each other on the wire.
type method uint32

const (
	connectionStart   method = 10<<16 | 10
	connectionStartOk method = 10<<16 | 11
	connectionTune    method = 10<<16 | 30
	connectionTuneOk  method = 10<<16 | 31
	connectionOpen    method = 10<<16 | 40
	connectionOpenOk  method = 10<<16 | 41
	connectionClose   method = 10<<16 | 50
	connectionCloseOk method = 10<<16 | 51
	updateSecret      method = 10<<16 | 70
	updateSecretOk    method = 10<<16 | 71
	channelOpen       method = 20<<16 | 10
	channelOpenOk     method = 20<<16 | 11
	channelClose      method = 20<<16 | 40
	channelCloseOk    method = 20<<16 | 41
	accessRequest     method = 30<<16 | 10
	accessRequestOk   method = 30<<16 | 11
	queueDeclare      method = 50<<16 | 10
	queueDeclareOk    method = 50<<16 | 11
	basicQos          method = 60<<16 | 10
	basicQosOk        method = 60<<16 | 11
	basicConsume      method = 60<<16 | 20
	basicConsumeOk    method = 60<<16 | 21
	basicCancel       method = 60<<16 | 30
	basicCancelOk     method = 60<<16 | 31
	basicPublish      method = 60<<16 | 40
	basicReturn       method = 60<<16 | 50
	basicDeliver      method = 60<<16 | 60
	basicGet          method = 60<<16 | 70
	basicGetOk        method = 60<<16 | 71
	basicAck          method = 60<<16 | 80
	basicReject       method = 60<<16 | 90
	basicRecoverAsync method = 60<<16 | 100
	basicRecover      method = 60<<16 | 110
	basicRecoverOk    method = 60<<16 | 111
	confirmSelect     method = 85<<16 | 10
	confirmSelectOk   method = 85<<16 | 11
)

// pack encodes numbers at their own width and strings as short strings.
func pack(values ...any) (b []byte) {
	for _, v := range values {
		if s, ok := v.(string); ok {
			b = append(append(b, byte(len(s))), s...)
			continue
		}
		var err error
		if b, err = binary.Append(b, binary.BigEndian, v); err != nil {
			panic(err)
		}
	}
	return b
}

// sized puts a length before its contents, as tables, arrays and long strings do.
func sized(values ...any) []byte {
	b := pack(values...)
	return pack(uint32(len(b)), b)
}

func longString(s string) []byte { return sized([]byte(s)) }

func field(name string, kind byte, value ...any) []byte { return pack(name, kind, pack(value...)) }

func frame(kind uint8, channel uint16, payload ...any) []byte {
	return pack(kind, channel, sized(payload...), frameEnd)
}

// publishFrame, contentHeader and contentBody make up a message on channel 1.
func publishFrame(queue string) []byte {
	return frame(methodFrame, 1, basicPublish, reserved, "", queue, noBits)
}

func contentHeader(size uint64, flags uint16, properties ...any) []byte {
	return frame(headerFrame, 1, basicClass, reserved, size, flags, pack(properties...))
}

func contentBody(body string) []byte { return frame(bodyFrame, 1, []byte(body)) }

// A payload is read from the front.
type payload []byte

func (p *payload) take(n int) []byte {
	b := (*p)[:n]
	*p = (*p)[n:]
	return b
}

func (p *payload) uint16() uint16 { return binary.BigEndian.Uint16(p.take(2)) }
func (p *payload) uint32() uint32 { return binary.BigEndian.Uint32(p.take(4)) }
func (p *payload) uint64() uint64 { return binary.BigEndian.Uint64(p.take(8)) }
func (p *payload) string() string { return string(p.take(int(p.take(1)[0]))) }

// A wire is a connection that sends exactly the bytes it is given.
type wire struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

type tuning struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

var usualTuning = tuning{ChannelMax: 2047, FrameMax: 131072}

const guestLogin = "\x00guest\x00guest"

func dialWire(t *testing.T) *wire {
	t.Helper()
	conn, err := net.Dial("tcp", brokerAddr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() }) // some tests end with it closed
	must(t, conn.SetDeadline(time.Now().Add(2*patience)))
	return &wire{t, conn, bufio.NewReader(conn)}
}

// startWire goes as far as the broker's greeting.
func startWire(t *testing.T) *wire {
	t.Helper()
	w := dialWire(t)
	w.write([]byte(protocolHeader))
	w.expect(connectionStart)
	return w
}

// tuneWire logs in and answers the broker's tuning.
func tuneWire(t *testing.T, tune tuning) *wire {
	t.Helper()
	w := startWire(t)
	w.login("PLAIN", guestLogin)
	w.expect(connectionTune)
	w.send(0, connectionTuneOk, tune)
	return w
}

// openWire completes the handshake and opens channel 1.
func openWire(t *testing.T, tune tuning) *wire {
	t.Helper()
	w := tuneWire(t, tune)
	w.send(0, connectionOpen, "/", "", noBits)
	w.expect(connectionOpenOk)
	w.openChannel(1)
	return w
}

// login asks to be told of a failure, and announces no other capability.
func (w *wire) login(mechanism, response string) {
	w.t.Helper()
	capabilities := field("capabilities", 'F', sized(field("authentication_failure_close", 't', true)))
	w.send(0, connectionStartOk, sized(capabilities), mechanism, longString(response), "en_US")
}

func (w *wire) openChannel(channel uint16) {
	w.t.Helper()
	w.send(channel, channelOpen, "")
	w.expect(channelOpenOk)
}

// ping proves that channel 1 works and has nothing else to say.
func (w *wire) ping() {
	w.t.Helper()
	w.send(1, basicQos, uint32(0), uint16(0), noBits)
	w.expect(basicQosOk)
}

func (w *wire) write(frames ...any) {
	w.t.Helper()
	must(w.t, errOf(w.conn.Write(pack(frames...))))
}

func (w *wire) send(channel uint16, m method, args ...any) {
	w.t.Helper()
	w.write(frame(methodFrame, channel, m, pack(args...)))
}

// read returns the payload of the next frame, which must be of the given kind.
func (w *wire) read(kind uint8) payload {
	w.t.Helper()
	head := make(payload, frameOverhead-1)
	must(w.t, errOf(io.ReadFull(w.in, head)))
	size := binary.BigEndian.Uint32(head[3:])
	body := make(payload, size+1)
	must(w.t, errOf(io.ReadFull(w.in, body)))
	if head[0] != kind || body[size] != frameEnd {
		w.t.Fatalf("got frame %v %.300q, want one of type %d", head, body, kind)
	}
	return body[:size]
}

// expect returns the arguments of the next method, which must be the given one.
func (w *wire) expect(want method) payload {
	w.t.Helper()
	p := w.read(methodFrame)
	if got := method(p.uint32()); got != want {
		w.t.Fatalf("got method %d.%d %q, want %d.%d", got>>16, got&0xFFFF, p, want>>16, want&0xFFFF)
	}
	return p
}

// content reads a message's encoded properties and its body frames.
func (w *wire) content() (properties []byte, chunks [][]byte) {
	w.t.Helper()
	header := w.read(headerFrame)
	header.take(4)
	for left := int(header.uint64()); left > 0; {
		chunk := w.read(bodyFrame)
		chunks = append(chunks, chunk)
		left -= len(chunk)
	}
	return header, chunks
}

// refused checks the next close method, and returns the method that it blames.
func (w *wire) refused(want refusal) method {
	w.t.Helper()
	p := w.expect(map[string]method{"channel": channelClose, "connection": connectionClose}[want.Closes])
	equal(w.t, "refusal", refusal{want.Closes, int(p.uint16()), p.string()}, want)
	return method(p.uint32())
}

// closedWith is for closes whose text is a dump of RabbitMQ's internals.
func (w *wire) closedWith(codes ...int) {
	w.t.Helper()
	p := w.expect(connectionClose)
	if got := int(p.uint16()); !slices.Contains(codes, got) {
		w.t.Fatalf("closed with %d %q, want one of %v", got, p.string(), codes)
	}
}

// cutOff is for input that RabbitMQ answers by hanging up. Ferry gives a code first.
func (w *wire) cutOff(codes ...int) {
	w.t.Helper()
	if external {
		equal(w.t, "answer", w.untilHangUp(), "")
		return
	}
	w.closedWith(codes...)
}

// untilHangUp returns all that the broker sends before it closes the socket.
func (w *wire) untilHangUp() string {
	w.t.Helper()
	rest, err := io.ReadAll(w.in) // a reset is a hang-up too
	if errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatalf("the socket is still open, after %q", rest)
	}
	return string(rest)
}
