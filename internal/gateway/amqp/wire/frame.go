// Package wire encodes and decodes AMQP 0-9-1 frames and method arguments.
//
// It does no I/O and keeps no state. What it decodes points into the input.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ProtocolHeader opens every connection.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// The frame types.
const (
	FrameMethod    = 1
	FrameHeader    = 2
	FrameBody      = 3
	FrameHeartbeat = 8
)

const (
	frameStart = 7 // type, channel and payload size

	// FrameEnd is the byte that ends every frame.
	FrameEnd = 0xce

	// FrameOverhead is what a frame adds to its payload.
	FrameOverhead = frameStart + 1

	basicClass       = 60
	contentHeaderLen = 12 // class, weight and body size
)

var be = binary.BigEndian

// Frame is one frame of any type.
type Frame struct {
	Type    byte
	Channel uint16
	Payload []byte
}

// Cut reads the frame at the start of b and returns its whole size. If that
// exceeds len(b), the frame is incomplete and f is unchanged. A payload above
// limit is refused as soon as its size is known.
func (f *Frame) Cut(b []byte, limit int) (size int, err error) {
	if len(b) < frameStart {
		return FrameOverhead, nil
	}
	length := be.Uint32(b[3:])
	if uint64(length) > uint64(limit) {
		return 0, fmt.Errorf("type %d frame of %d bytes exceeds the limit of %d", b[0], length, limit)
	}
	if size = int(length) + FrameOverhead; size > len(b) {
		return size, nil
	}
	if b[size-1] != FrameEnd {
		return 0, fmt.Errorf("type %d frame ends with byte %#02x instead of %#02x", b[0], b[size-1], FrameEnd)
	}
	f.Type, f.Channel, f.Payload = b[0], be.Uint16(b[1:]), b[frameStart:size-1]
	return size, nil
}

// Method splits a method frame's payload. A frame too short to name a method yields zero.
func (f *Frame) Method() (Method, Args) {
	if len(f.Payload) < 4 {
		return 0, Args{err: errTruncated}
	}
	return Method(be.Uint32(f.Payload)), Args{rest: f.Payload[4:]}
}

var errContentHeader = errors.New("content header is truncated or not of class basic")

// ContentHeader splits a header frame's payload.
func (f *Frame) ContentHeader() (bodySize uint64, properties []byte, err error) {
	if len(f.Payload) < contentHeaderLen || be.Uint16(f.Payload) != basicClass {
		return 0, nil, errContentHeader
	}
	return be.Uint64(f.Payload[4:]), f.Payload[contentHeaderLen:], nil
}

// AppendFrameStart appends what precedes a payload of that size.
func AppendFrameStart(b []byte, kind byte, channel uint16, size int) []byte {
	return append(b, kind, byte(channel>>8), byte(channel), byte(size>>24), byte(size>>16), byte(size>>8), byte(size))
}

// AppendFrame appends a frame around payload.
func AppendFrame(b []byte, kind byte, channel uint16, payload []byte) []byte {
	return append(append(AppendFrameStart(b, kind, channel, len(payload)), payload...), FrameEnd)
}

// AppendContentHeader appends the frame that announces a body.
func AppendContentHeader(b []byte, channel uint16, bodySize int, properties []byte) []byte {
	b = AppendFrameStart(b, FrameHeader, channel, contentHeaderLen+len(properties))
	b = be.AppendUint64(append(b, 0, basicClass, 0, 0), uint64(bodySize))
	return append(append(b, properties...), FrameEnd)
}

// AppendContent appends a header frame and as many body frames as frameMax requires.
func AppendContent(b []byte, channel uint16, properties, body []byte, frameMax int) []byte {
	b = AppendContentHeader(b, channel, len(body), properties)
	for len(body) > 0 {
		n := min(len(body), frameMax-FrameOverhead)
		b, body = AppendFrame(b, FrameBody, channel, body[:n]), body[n:]
	}
	return b
}

// AppendDeliver appends a basic.deliver, the one method frequent enough to need
// its own encoder. The address is an encoded exchange name and routing key.
func AppendDeliver(b []byte, channel uint16, consumerTag string, tag uint64, redelivered bool, address []byte) []byte {
	b = AppendFrameStart(b, FrameMethod, channel, 4+1+len(consumerTag)+8+1+len(address))
	b = append(be.AppendUint32(b, uint32(BasicDeliver)), byte(len(consumerTag)))
	b = append(be.AppendUint64(append(b, consumerTag...), tag), Flag(redelivered))
	return append(append(b, address...), FrameEnd)
}
