package amqp

import (
	"io"

	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

// The read buffer grows while reads fill it, and shrinks again after a run of
// small ones, so that idle connections are cheap and busy ones fast.
const (
	smallestBuffer = 4 << 10
	largestBuffer  = 256 << 10
	leastFrames    = 16 // a buffer may grow past largestBuffer to hold this many
	shrinkAfter    = 256
)

// input cuts a connection's bytes into frames.
type input struct {
	source     io.Reader
	limit      int // on a frame's payload
	buf        []byte
	unread     []byte
	want       int // the size of the incomplete frame that unread starts with
	filled     bool
	smallReads int
}

// next cuts a frame from what has been read, if a whole one is there. Its payload
// is valid until the next fill.
func (in *input) next(f *wire.Frame) (ok bool, err error) {
	if in.want, err = f.Cut(in.unread, in.limit); err != nil {
		return false, refuse(wire.FrameError, "%v", err)
	} else if in.want > len(in.unread) {
		return false, nil
	}
	in.unread = in.unread[in.want:]
	return true, nil
}

// fill reads once from the source.
func (in *input) fill() error {
	size := max(len(in.buf), smallestBuffer)
	if in.filled {
		size = max(size, min(4*size, max(largestBuffer, leastFrames*in.want)))
	} else if in.smallReads >= shrinkAfter {
		size = smallestBuffer
	}
	if size = max(size, in.want); size != len(in.buf) {
		in.buf, in.smallReads = make([]byte, size), 0
	}
	kept := copy(in.buf, in.unread)
	n, err := in.source.Read(in.buf[kept:])
	in.unread, in.filled = in.buf[:kept+n], kept+n == size
	in.smallReads++
	if kept+n > smallestBuffer/2 {
		in.smallReads = 0
	}
	if n > 0 {
		return nil // an error that came with data comes again
	}
	return err
}

// await returns the next frame, reading as much as that takes.
func (in *input) await(f *wire.Frame) error {
	for {
		if ok, err := in.next(f); ok || err != nil {
			return err
		}
		if err := in.fill(); err != nil {
			return err
		}
	}
}
