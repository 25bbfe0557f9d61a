package record

import "encoding/binary"

// Record is one message. Its slices point into the batch.
type Record struct {
	Key, Value []byte
	headers    Cursor
}

// Headers yields each header's name and value.
func (r *Record) Headers(yield func(name, value []byte) bool) {
	for c := r.headers; len(c.rest) > 0; {
		if name, value := c.bytes(), c.bytes(); !yield(name, value) {
			return
		}
	}
}

// Cursor walks the records of a batch. Its first error sticks.
type Cursor struct {
	rest []byte
	err  error
}

// Skip passes over n records.
func (c *Cursor) Skip(n int) {
	for ; n > 0 && c.err == nil; n-- {
		c.bytes()
	}
}

// Next reads the next record into r.
func (c *Cursor) Next(r *Record) error {
	fields := Cursor{rest: c.bytes()}
	if len(fields.rest) == 0 {
		c.fail()
		return c.err
	}
	fields.rest = fields.rest[1:] // attributes
	fields.varint()               // timestamp delta
	fields.varint()               // offset delta
	r.Key = fields.bytes()
	r.Value = fields.bytes()
	fields.varint() // header count
	r.headers = fields
	if fields.err != nil {
		c.fail()
	}
	return c.err
}

func (c *Cursor) varint() int64 {
	if len(c.rest) > 0 && c.rest[0] < 0x80 {
		b := int64(c.rest[0])
		c.rest = c.rest[1:]
		return b>>1 ^ -(b & 1)
	}
	v, n := binary.Varint(c.rest)
	if n <= 0 {
		c.fail()
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

// bytes reads a length and that many bytes; a length of -1 is null.
func (c *Cursor) bytes() []byte {
	n := c.varint()
	if n == -1 {
		return nil
	}
	if n < 0 || n > int64(len(c.rest)) {
		c.fail()
		return nil
	}
	data := c.rest[:n:n]
	c.rest = c.rest[n:]
	return data
}

func (c *Cursor) fail() { c.rest, c.err = nil, errMalformed }
