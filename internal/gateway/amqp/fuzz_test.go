package amqp

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

func method(channel uint16, m wire.Method, args ...any) []byte {
	return wire.AppendMethod(nil, channel, m, args...)
}

// FuzzConnection sends any bytes after a good handshake. The broker must stay
// whole, answer in well-formed frames, and hang up when the client does.
func FuzzConnection(f *testing.F) {
	const reserved, noBits = uint16(0), uint8(0)
	opening := slices.Concat([]byte(wire.ProtocolHeader),
		method(0, wire.ConnectionStartOk, field.Table{}, "PLAIN", wire.LongString("\x00guest\x00guest"), "en_US"),
		method(0, wire.ConnectionTuneOk, uint16(8), uint32(minFrame), uint16(0)),
		method(0, wire.ConnectionOpen, "/", "", noBits),
		method(1, wire.ChannelOpen, ""))
	arguments := field.Table{}.Append("x-max-length", field.Int(2)).Append("x-dead-letter-exchange", field.String("amq.topic"))
	declare := slices.Concat(
		method(1, wire.QueueDeclare, reserved, "q", uint8(4), arguments),
		method(1, wire.QueueBind, reserved, "q", "amq.topic", "#", noBits, field.Table{}))
	publish := wire.AppendContent(method(1, wire.BasicPublish, reserved, "amq.topic", "a.b", true), 1, []byte{1, 0, 1, '5'}, []byte("body"), minFrame)
	f.Add(slices.Concat(declare, method(1, wire.ConfirmSelect, false), publish, publish, publish,
		method(1, wire.BasicGet, reserved, "q", false), method(1, wire.BasicNack, uint64(0), true)))
	f.Add(slices.Concat(declare, method(1, wire.TxSelect), method(1, wire.BasicQos, uint32(0), uint16(1), true),
		method(1, wire.BasicConsume, reserved, "q", "c", noBits, field.Table{}), publish, method(1, wire.TxCommit),
		method(1, wire.BasicRecover, true), method(1, wire.QueueDelete, reserved, "q", noBits)))

	b, err := broker.Open(broker.Options{Storage: broker.Storage{Dir: f.TempDir()}})
	if err != nil {
		f.Fatal(err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		f.Fatal(err)
	}
	s := Serve(l, b, slog.New(slog.DiscardHandler))
	f.Cleanup(func() {
		if err, brokerErr := s.Close(), b.Close(); err != nil || brokerErr != nil {
			f.Error(err, brokerErr)
		}
	})
	f.Fuzz(func(t *testing.T, frames []byte) {
		answer, err := converse(l.Addr().(*net.TCPAddr), slices.Concat(opening, frames))
		if netErr, ok := err.(net.Error); ok && netErr.Timeout() || b.Err() != nil { //nolint:errorlint // not wrapped
			t.Fatalf("connection: %v; broker: %v", err, b.Err())
		} else if err != nil {
			return // reset, for bytes sent after a close
		}
		in := input{source: bytes.NewReader(answer), limit: maxFrame}
		for frame := (wire.Frame{}); err == nil; {
			err = in.await(&frame)
		}
		if err != io.EOF || len(in.unread) > 0 { //nolint:errorlint // not wrapped
			t.Fatalf("the answer ends in %v with %d bytes left", err, len(in.unread))
		}
	})
}

func converse(addr *net.TCPAddr, request []byte) ([]byte, error) {
	c, err := net.DialTCP("tcp", nil, addr)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	if err := c.SetDeadline(time.Now().Add(20 * time.Second)); err != nil {
		return nil, err
	}
	if _, err := c.Write(request); err != nil {
		return nil, err
	}
	if err := c.CloseWrite(); err != nil {
		return nil, err
	}
	return io.ReadAll(c)
}
