// Package codec encodes Ferry's own commands and stored values.
//
// Frequent ones are varints and length-prefixed bytes. Rare ones, whose fields
// will grow, are CBOR maps. A Reader never panics: its first error sticks, and
// later reads return zero.
package codec

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/fxamacker/cbor/v2"
)

// ErrMalformed reports data that ends early or holds an impossible length.
var ErrMalformed = errors.New("malformed data")

// AppendUints appends each value as a varint.
func AppendUints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

// Bool returns 1 for true and 0 for false.
func Bool(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// AppendBytes appends data with its length.
func AppendBytes(b, data []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(data))), data...)
}

// Reader consumes what the Append functions wrote.
type Reader struct {
	Rest []byte
	Err  error
}

// More reports whether anything is left to read.
func (r *Reader) More() bool { return len(r.Rest) > 0 }

// Uint reads a varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.Rest)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.Rest = r.Rest[n:]
	return v
}

// Count reads the length of a list whose items take a byte or more each.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.Rest)) {
		r.fail()
		return 0
	}
	return int(n)
}

// Bytes reads length-prefixed data, without copying it.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	data := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return data
}

func (r *Reader) fail() { r.Rest, r.Err = nil, ErrMalformed }

// Names and routing keys are arbitrary bytes, so strings are stored as byte strings.
// The decoder's limits are lifted, since whatever was stored must load again.
var (
	encoder = must(cbor.EncOptions{String: cbor.StringToByteString}.EncMode())
	decoder = must(cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed,
		MaxArrayElements:   math.MaxInt32,
		MaxMapPairs:        math.MaxInt32,
	}.DecMode())
)

// Marshal encodes a struct of plain fields.
func Marshal(v any) []byte { return must(encoder.Marshal(v)) }

// Unmarshal decodes what Marshal wrote.
func Unmarshal(data []byte, v any) error { return decoder.Unmarshal(data, v) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
