package wire

import (
	"errors"
	"math"
	"strings"

	"github.com/ferrymq/ferry/internal/field"
)

// Raw is arguments that are already encoded.
type Raw []byte

// LongString is an argument of up to 4 GiB.
type LongString string

// Flag returns the byte that encodes a lone boolean argument.
func Flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// AppendMethod appends a method frame. Each argument's Go type gives its
// encoding: an unsigned integer, a bool (alone in its byte), a string (short;
// cut to 255 bytes), a LongString, a field.Table or Raw.
func AppendMethod(b []byte, channel uint16, m Method, args ...any) []byte {
	start := len(b)
	b = be.AppendUint32(AppendFrameStart(b, FrameMethod, channel, 0), uint32(m))
	for _, arg := range args {
		switch v := arg.(type) {
		case bool:
			b = append(b, Flag(v))
		case uint8:
			b = append(b, v)
		case uint16:
			b = be.AppendUint16(b, v)
		case uint32:
			b = be.AppendUint32(b, v)
		case uint64:
			b = be.AppendUint64(b, v)
		case string:
			if len(v) > math.MaxUint8 {
				v = strings.ToValidUTF8(v[:math.MaxUint8-3], "") + "..."
			}
			b = append(append(b, byte(len(v))), v...)
		case LongString:
			b = append(be.AppendUint32(b, uint32(len(v))), v...)
		case field.Table:
			b = append(be.AppendUint32(b, uint32(len(v))), v...)
		case Raw:
			b = append(b, v...)
		default:
			panic("wire: unsupported argument type")
		}
	}
	be.PutUint32(b[start+3:], uint32(len(b)-start-frameStart))
	return append(b, FrameEnd)
}

var (
	errTruncated = errors.New("method arguments are truncated")
	errTrailing  = errors.New("method arguments are followed by extra bytes")
)

// Args reads a method's arguments in order. Its first error sticks, and later
// reads return zero, so check Done before acting on any of them.
type Args struct {
	rest []byte
	err  error
}

// Done reports whether the arguments were well formed and all read.
func (a *Args) Done() error {
	if a.err == nil && len(a.rest) > 0 {
		return errTrailing
	}
	return a.err
}

var zeros [8]byte

func (a *Args) take(n uint32) []byte {
	if uint64(n) > uint64(len(a.rest)) {
		a.rest = nil
		if a.err == nil {
			a.err = errTruncated
		}
		return zeros[:min(n, 8)]
	}
	b := a.rest[:n:n]
	a.rest = a.rest[n:]
	return b
}

// Bits is up to eight consecutive boolean arguments.
type Bits uint8

// Has returns the i-th of them, from zero.
func (b Bits) Has(i int) bool { return b>>i&1 != 0 }

// Bits reads a run of booleans.
func (a *Args) Bits() Bits { return Bits(a.Uint8()) }

// Uint8 reads an octet.
func (a *Args) Uint8() uint8 { return a.take(1)[0] }

// Uint16 reads a short integer.
func (a *Args) Uint16() uint16 { return be.Uint16(a.take(2)) }

// Uint32 reads a long integer.
func (a *Args) Uint32() uint32 { return be.Uint32(a.take(4)) }

// Uint64 reads a long-long integer.
func (a *Args) Uint64() uint64 { return be.Uint64(a.take(8)) }

// ShortBytes reads a short string without copying it.
func (a *Args) ShortBytes() []byte { return a.take(uint32(a.Uint8())) }

// ShortString reads a short string.
func (a *Args) ShortString() string { return string(a.ShortBytes()) }

// LongBytes reads a long string without copying it.
func (a *Args) LongBytes() []byte { return a.take(a.Uint32()) }

// Table reads and validates a table, without copying it.
func (a *Args) Table() field.Table {
	t := field.Table(a.LongBytes())
	if a.err == nil {
		if a.err = t.Validate(); a.err != nil {
			a.rest = nil
		}
	}
	return t
}
