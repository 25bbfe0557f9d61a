// Package field holds typed headers and arguments, in the encoding of an AMQP
// field table as RabbitMQ reads it.
//
// Values stay encoded, so a table comes back exactly as it was written and
// reading one allocates nothing. Validate whatever arrives from outside: the
// iterators stop silently at the first malformed byte.
package field

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
)

// MaxDepth is how deeply tables and arrays may nest.
const MaxDepth = 64

// Table is a sequence of named values, without a leading length.
type Table []byte

// Array is a sequence of values, without a leading length.
type Array []byte

var errTruncated = errors.New("field table is truncated")

// Validate checks the whole table, nested values included.
func (t Table) Validate() error { return validate(t, true, MaxDepth) }

func validate(b []byte, named bool, depth int) (err error) {
	if depth == 0 {
		return fmt.Errorf("field table is nested more than %d deep", MaxDepth)
	}
	for len(b) > 0 && err == nil {
		var v Value
		if named {
			_, v, b, err = cutField(b)
		} else {
			v, b, err = cutValue(b)
		}
		if v.Type == TypeTable || v.Type == TypeArray {
			err = validate(v.Data, v.Type == TypeTable, depth-1)
		}
	}
	return err
}

func cutField(b []byte) (name []byte, v Value, rest []byte, err error) {
	end := 1 + int(b[0])
	if end >= len(b) {
		return nil, Value{}, nil, errTruncated
	}
	v, rest, err = cutValue(b[end:])
	return b[1:end], v, rest, err
}

func cutValue(b []byte) (v Value, rest []byte, err error) {
	kind, b := Type(b[0]), b[1:]
	if types[kind].name == "" {
		return Value{}, nil, fmt.Errorf("unknown field type %q", byte(kind))
	}
	size := int64(types[kind].size)
	if size == variable {
		if len(b) < 4 {
			return Value{}, nil, errTruncated
		}
		size, b = int64(binary.BigEndian.Uint32(b)), b[4:]
	}
	if size > int64(len(b)) {
		return Value{}, nil, errTruncated
	}
	return Value{kind, b[:size:size]}, b[size:], nil
}

// All yields each name and value in order.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for rest := []byte(t); len(rest) > 0; {
			name, v, after, err := cutField(rest)
			if err != nil || !yield(name, v) {
				return
			}
			rest = after
		}
	}
}

// Get returns the first value of that name, or the zero Value.
func (t Table) Get(name string) Value {
	for n, v := range t.All() {
		if string(n) == name {
			return v
		}
	}
	return Value{}
}

// Append adds a field at the end, like the built-in append.
func (t Table) Append(name string, v Value) Table {
	return v.appendTo(append(append(t, byte(len(name))), name...))
}

// Without returns a copy that lacks the named fields.
func (t Table) Without(names ...string) Table {
	kept := make(Table, 0, len(t))
	for n, v := range t.All() {
		if !slices.Contains(names, string(n)) {
			kept = v.appendTo(append(append(kept, byte(len(n))), n...))
		}
	}
	return kept
}

// With returns a copy in which name has the value v.
func (t Table) With(name string, v Value) Table { return t.Without(name).Append(name, v) }

// All yields each value in order.
func (a Array) All() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for rest := []byte(a); len(rest) > 0; {
			v, after, err := cutValue(rest)
			if err != nil || !yield(v) {
				return
			}
			rest = after
		}
	}
}

// Append adds a value at the end, like the built-in append.
func (a Array) Append(v Value) Array { return v.appendTo(a) }
