package journal

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// A frame's header, little-endian, followed by its body and padding to alignment:
//
//	0  the low half of the segment's salt, to make searching quick
//	4  size of the body
//	8  number of this frame
//	16 number of the last durable frame
//	24 CRC32C of the body
//	28 CRC32C of the above, seeded with the salt's high half and the offset
//
// The salt is random and never leaves the segment, so neither a payload nor what
// an earlier use of the file left behind can pass for a frame.
const (
	frameHeaderSize = 32
	alignment       = 8
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type frameHeader struct {
	size, sum      uint32
	number, synced uint64
}

func framedSize(body int) int64 {
	return (frameHeaderSize + int64(body) + alignment - 1) &^ (alignment - 1)
}

func headerSum(b []byte, salt uint64, offset uint32) uint32 {
	return crc32.Update(uint32(salt>>32)^offset, castagnoli, b[:28])
}

func (h frameHeader) put(b []byte, salt uint64, offset uint32) {
	le.PutUint32(b, uint32(salt))
	le.PutUint32(b[4:], h.size)
	le.PutUint64(b[8:], h.number)
	le.PutUint64(b[16:], h.synced)
	le.PutUint32(b[24:], h.sum)
	le.PutUint32(b[28:], headerSum(b, salt, offset))
}

func parseFrameHeader(b []byte, salt uint64, offset uint32) (h frameHeader, ok bool) {
	if len(b) < frameHeaderSize || le.Uint32(b) != uint32(salt) || le.Uint32(b[28:]) != headerSum(b, salt, offset) {
		return h, false
	}
	return frameHeader{size: le.Uint32(b[4:]), number: le.Uint64(b[8:]), synced: le.Uint64(b[16:]), sum: le.Uint32(b[24:])}, true
}

// Frame gathers the body of one frame. Reset it before each use.
type Frame struct {
	small []byte   // the header, then everything that was copied
	parts [][]byte // what precedes small[cut:]
	cut   int
	size  int
}

// largePart is the size from which a write of its own is cheaper than a copy.
const largePart = 32 << 10

// Reset empties the frame.
func (f *Frame) Reset() {
	clear(f.parts)
	*f = Frame{small: append(f.small[:0], make([]byte, frameHeaderSize)...), parts: f.parts[:0]}
}

// Size returns the size of the body so far.
func (f *Frame) Size() int { return f.size }

// AddUints adds varints to the body.
func (f *Frame) AddUints(values ...uint64) {
	before := len(f.small)
	for _, v := range values {
		f.small = binary.AppendUvarint(f.small, v)
	}
	f.size += len(f.small) - before
}

// AddBytes adds data after its length and returns where in the body it starts.
// The data must not change until the frame has been appended.
func (f *Frame) AddBytes(data []byte) (offset int) {
	f.AddUints(uint64(len(data)))
	if len(data) < largePart {
		f.small = append(f.small, data...)
	} else {
		f.parts = slices.AppendSeq(append(f.parts, f.small[f.cut:]), slices.Chunk(data, writebackStep))
		f.cut = len(f.small)
	}
	f.size += len(data)
	return f.size - len(data)
}

// writebackStep is how much of a large frame is written before the disk is set to
// work on it, so that the sync finds little left to do.
const writebackStep = 512 << 10

// writeTo writes the frame. Each part is summed just before it is written, while
// it is in the processor's cache, so the part with the header goes last.
func (f *Frame) writeTo(s *segment, at Position, synced uint64) error {
	if f.cut < len(f.small) {
		f.parts, f.cut = append(f.parts, f.small[f.cut:]), len(f.small)
	}
	first := f.parts[0]
	sum := crc32.Update(0, castagnoli, first[frameHeaderSize:])
	offset := int64(at.Offset) + int64(len(first))
	started := offset
	for _, part := range f.parts[1:] {
		sum = crc32.Update(sum, castagnoli, part)
		if _, err := s.file.WriteAt(part, offset); err != nil {
			return err
		}
		if offset += int64(len(part)); offset-started >= writebackStep {
			startWriteback(s.file, started, offset)
			started = offset
		}
	}
	frameHeader{size: uint32(f.size), sum: sum, number: at.Frame, synced: synced}.put(first, s.salt, at.Offset)
	_, err := s.file.WriteAt(first, int64(at.Offset))
	return err
}
