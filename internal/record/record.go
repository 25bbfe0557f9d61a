// Package record reads and writes the stored unit: Kafka's version 2 record
// batch, with its CRC32C.
//
// The base offset, length and leader epoch lie outside the checksum, and the
// stored base offset is zero: offsets come from a partition's index.
package record

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"
	"slices"
)

// Where a batch header's fields start.
const (
	lengthAt     = 8
	epochAt      = 12
	magicAt      = 16
	crcAt        = 17
	attributesAt = 21
	lastDeltaAt  = 23
	firstTimeAt  = 27
	maxTimeAt    = 35
	producerAt   = 43
	countAt      = 57

	// HeaderSize is the size of a batch without records.
	HeaderSize = 61
)

const magic = 2

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errChecksum  = errors.New("record batch fails its checksum")
	errMalformed = errors.New("record batch is malformed")
)

// Header is a named value attached to a record.
type Header struct {
	Name  string
	Value []byte
}

// Builder writes one batch at the end of Buf.
type Builder struct {
	Buf   []byte
	start int
	count int
}

// Begin starts a batch after whatever buf holds.
func (b *Builder) Begin(buf []byte) {
	*b = Builder{Buf: append(buf, make([]byte, HeaderSize)...), start: len(buf)}
}

// Count returns how many records have been appended.
func (b *Builder) Count() int { return b.count }

// Append adds a record with no key.
func (b *Builder) Append(value []byte, headers ...Header) {
	size := 3 + varintSize(b.count) + bytesSize(len(value)) + varintSize(len(headers))
	for i := range headers {
		size += bytesSize(len(headers[i].Name)) + bytesSize(len(headers[i].Value))
	}
	buf := appendVarint(slices.Grow(b.Buf, size+binary.MaxVarintLen32), size)
	buf = appendVarint(append(buf, 0, 0), b.count) // no attributes, and the batch's timestamp
	buf = append(appendVarint(append(buf, nullLength), len(value)), value...)
	buf = appendVarint(buf, len(headers))
	for i := range headers {
		h := &headers[i]
		buf = append(appendVarint(buf, len(h.Name)), h.Name...)
		buf = append(appendVarint(buf, len(h.Value)), h.Value...)
	}
	b.Buf = buf
	b.count++
}

// Seal completes the batch, stamped with a time in milliseconds since 1970.
func (b *Builder) Seal(timestamp int64) {
	batch := b.Buf[b.start:]
	be.PutUint32(batch[lengthAt:], uint32(len(batch)-epochAt))
	batch[magicAt] = magic
	be.PutUint32(batch[lastDeltaAt:], uint32(b.count-1))
	be.PutUint64(batch[firstTimeAt:], uint64(timestamp))
	be.PutUint64(batch[maxTimeAt:], uint64(timestamp))
	for i := producerAt; i < countAt; i++ {
		batch[i] = 0xff // no producer id, epoch or sequence
	}
	be.PutUint32(batch[countAt:], uint32(b.count))
	be.PutUint32(batch[crcAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
}

const nullLength = 1 // -1, zigzag encoded

func appendVarint(b []byte, n int) []byte { return binary.AppendUvarint(b, uint64(n)<<1) }
func varintSize(n int) int                { return (bits.Len64(uint64(n)<<1|1) + 6) / 7 }
func bytesSize(n int) int                 { return varintSize(n) + n }

// Batch is an encoded batch of at least HeaderSize bytes.
type Batch []byte

// Check verifies a batch's framing and checksum.
func Check(b []byte) error {
	if len(b) < HeaderSize || b[magicAt] != magic || int64(be.Uint32(b[lengthAt:])) != int64(len(b)-epochAt) {
		return errMalformed
	}
	if be.Uint32(b[crcAt:]) != crc32.Checksum(b[attributesAt:], castagnoli) {
		return errChecksum
	}
	return nil
}

// Count returns the number of records.
func (b Batch) Count() int { return int(be.Uint32(b[countAt:])) }

// Records returns a cursor before the first record of an uncompressed batch.
func (b Batch) Records() Cursor { return Cursor{rest: b[HeaderSize:]} }
