package field

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
)

// Type is a value's tag on the wire.
type Type byte

// The types that Ferry itself reads or writes. The table below has them all.
const (
	TypeBool      Type = 't'
	TypeLong      Type = 'l'
	TypeString    Type = 'S'
	TypeBytes     Type = 'x'
	TypeArray     Type = 'A'
	TypeTimestamp Type = 'T'
	TypeTable     Type = 'F'
	TypeVoid      Type = 'V'
)

const variable = -1

// The names are RabbitMQ's, since they appear in its error texts.
var types = [256]struct {
	name string
	size int8
}{
	't': {"bool", 1}, 'b': {"byte", 1}, 'B': {"unsignedbyte", 1},
	's': {"short", 2}, 'u': {"unsignedshort", 2},
	'I': {"signedint", 4}, 'i': {"unsignedint", 4},
	'l': {"long", 8}, 'L': {"long", 8},
	'f': {"float", 4}, 'd': {"double", 8}, 'D': {"decimal", 5},
	'T': {"timestamp", 8}, 'V': {"void", 0},
	'S': {"longstr", variable}, 'x': {"binary", variable},
	'A': {"array", variable}, 'F': {"table", variable},
}

func (t Type) String() string { return types[t].name }

// Value is one typed value. The zero Value stands for an absent one.
type Value struct {
	Type Type
	Data []byte
}

// String returns a text value.
func String[S ~string | ~[]byte](s S) Value { return Value{TypeString, []byte(s)} }

// Int returns a 64-bit integer value.
func Int(n int64) Value { return Value{TypeLong, binary.BigEndian.AppendUint64(nil, uint64(n))} }

// Timestamp returns a time, in seconds since 1970.
func Timestamp(seconds int64) Value { return Value{TypeTimestamp, Int(seconds).Data} }

// Bool returns a boolean value.
func Bool(b bool) Value {
	if b {
		return Value{TypeBool, []byte{1}}
	}
	return Value{TypeBool, []byte{0}}
}

// Value returns t for nesting.
func (t Table) Value() Value { return Value{TypeTable, t} }

// Value returns a for nesting.
func (a Array) Value() Value { return Value{TypeArray, a} }

// Present reports whether v is a value at all.
func (v Value) Present() bool { return v.Type != 0 }

// IsTrue reports whether v is the boolean true.
func (v Value) IsTrue() bool { return v.Type == TypeBool && v.Data[0] != 0 }

// Int returns an integer of any width.
func (v Value) Int() (n int64, ok bool) {
	switch v.Type {
	case 'b', 's', 'I', 'l', 'L':
		n = int64(int8(v.Data[0]))
	case 'B', 'u', 'i':
		n = int64(v.Data[0])
	default:
		return 0, false
	}
	for _, b := range v.Data[1:] {
		n = n<<8 | int64(b)
	}
	return n, true
}

func (v Value) float() (f float64, ok bool) {
	switch v.Type {
	case 'f':
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v.Data))), true
	case 'd':
		return math.Float64frombits(binary.BigEndian.Uint64(v.Data)), true
	}
	return 0, false
}

// Text returns a string or byte-array value.
func (v Value) Text() (text []byte, ok bool) {
	if v.Type != TypeString && v.Type != TypeBytes {
		return nil, false
	}
	return v.Data, true
}

// Table returns a nested table, or nil.
func (v Value) Table() Table {
	if v.Type != TypeTable {
		return nil
	}
	return v.Data
}

// Array returns a nested array, or nil.
func (v Value) Array() Array {
	if v.Type != TypeArray {
		return nil
	}
	return v.Data
}

// Equal compares by value: clients differ in the width they give a number.
func (v Value) Equal(w Value) bool {
	if a, ok := v.Int(); ok {
		b, ok := w.Int()
		return ok && a == b
	}
	if a, ok := v.float(); ok {
		b, ok := w.float()
		return ok && a == b
	}
	if a, ok := v.Text(); ok {
		b, ok := w.Text()
		return ok && bytes.Equal(a, b)
	}
	return v.Type == w.Type && bytes.Equal(v.Data, w.Data)
}

// String formats v for an error text.
func (v Value) String() string {
	if n, ok := v.Int(); ok {
		return strconv.FormatInt(n, 10)
	}
	if f, ok := v.float(); ok {
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	if text, ok := v.Text(); ok {
		return string(text)
	}
	if v.Type == TypeBool {
		return strconv.FormatBool(v.IsTrue())
	}
	return fmt.Sprintf("%s(%x)", v.Type, v.Data)
}

func (v Value) appendTo(b []byte) []byte {
	b = append(b, byte(v.Type))
	if types[v.Type].size == variable {
		b = binary.BigEndian.AppendUint32(b, uint32(len(v.Data)))
	}
	return append(b, v.Data...)
}
