package message

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/ferrymq/ferry/internal/field"
)

// Property identifies one of a message's properties.
type Property int

// The properties, in their encoded order.
const (
	ContentType Property = iota
	ContentEncoding
	Headers
	DeliveryMode
	Priority
	CorrelationID
	ReplyTo
	Expiration
	MessageID
	Timestamp
	Type
	UserID
	AppID
	ClusterID
	propertyCount
)

// layouts gives each property's fixed size, or the size of its length prefix.
var layouts = [propertyCount]struct{ fixed, prefix int }{
	ContentType: {prefix: 1}, ContentEncoding: {prefix: 1}, Headers: {prefix: 4},
	DeliveryMode: {fixed: 1}, Priority: {fixed: 1}, CorrelationID: {prefix: 1},
	ReplyTo: {prefix: 1}, Expiration: {prefix: 1}, MessageID: {prefix: 1},
	Timestamp: {fixed: 8}, Type: {prefix: 1}, UserID: {prefix: 1},
	AppID: {prefix: 1}, ClusterID: {prefix: 1},
}

func (p Property) flag() uint16 { return 0x8000 >> p }

// Properties is a decoded view of a message's properties.
type Properties struct {
	flags  uint16
	values [propertyCount][]byte // meaningful only where flags says so
}

var errProperties = errors.New("message properties are malformed")

// Parse points p into encoded properties. It does not validate the headers.
func (p *Properties) Parse(b []byte) error {
	const reserved = 0xffff >> propertyCount
	if len(b) < 2 || binary.BigEndian.Uint16(b)&reserved != 0 {
		return errProperties
	}
	p.flags, b = binary.BigEndian.Uint16(b), b[2:]
	for left := p.flags; left != 0; {
		id := Property(bits.LeadingZeros16(left))
		left &^= id.flag()
		layout := layouts[id]
		if len(b) < layout.prefix {
			return errProperties
		}
		size := int64(layout.fixed)
		for _, digit := range b[:layout.prefix] {
			size = size<<8 | int64(digit)
		}
		if b = b[layout.prefix:]; size > int64(len(b)) {
			return errProperties
		}
		p.values[id], b = b[:size:size], b[size:]
	}
	if len(b) > 0 {
		return errProperties
	}
	return nil
}

// Has reports whether the property is set, even to an empty value.
func (p *Properties) Has(id Property) bool { return p.flags&id.flag() != 0 }

// Get returns a property's bytes, or nil.
func (p *Properties) Get(id Property) []byte {
	if !p.Has(id) {
		return nil
	}
	return p.values[id]
}

// Set gives a property a value that fits its layout.
func (p *Properties) Set(id Property, value []byte) {
	p.flags |= id.flag()
	p.values[id] = value
}

// Clear unsets a property.
func (p *Properties) Clear(id Property) { p.flags &^= id.flag() }

// Headers returns the application's headers.
func (p *Properties) Headers() field.Table { return p.Get(Headers) }

// Priority returns the priority, which is zero unless set.
func (p *Properties) Priority() uint8 {
	if !p.Has(Priority) {
		return 0
	}
	return p.values[Priority][0]
}

// AppendTo encodes the properties.
func (p *Properties) AppendTo(b []byte) []byte {
	b = binary.BigEndian.AppendUint16(b, p.flags)
	for id := range propertyCount {
		if !p.Has(id) {
			continue
		}
		for digit := layouts[id].prefix - 1; digit >= 0; digit-- {
			b = append(b, byte(len(p.values[id])>>(8*digit)))
		}
		b = append(b, p.values[id]...)
	}
	return b
}
