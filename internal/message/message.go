// Package message is a routed message as the broker sees it, and its form in a record.
//
// A message keeps the properties that its publisher encoded, byte for byte,
// unless the broker has something to add. Its slices point into a buffer that
// the caller owns.
package message

import (
	"errors"

	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/record"
)

// The record headers that hold what is not the body.
const (
	envelopeHeader = "amqp"
	blindHeader    = "amqp-bcc"
	diedHeader     = "amqp-died"
)

// Message is a body with its envelope.
type Message struct {
	Envelope Envelope
	Body     []byte
	// Blind holds routing keys that no consumer may see.
	Blind field.Array
	// Died says that the history of deaths in the headers is the broker's own,
	// not one that a client copied from an earlier message.
	Died bool
}

// Envelope is an exchange name and a routing key, each after a length byte,
// followed by encoded properties.
type Envelope []byte

// AppendAddress starts an envelope; the properties follow by append.
func AppendAddress[S ~string | ~[]byte](e Envelope, exchange, routingKey S) Envelope {
	e = append(append(e, byte(len(exchange))), exchange...)
	return append(append(e, byte(len(routingKey))), routingKey...)
}

// Address returns the encoded exchange and routing key together.
func (e Envelope) Address() []byte {
	keyAt := 1 + int(e[0])
	return e[:keyAt+1+int(e[keyAt])]
}

// Exchange returns the name of the exchange that the message was published to.
func (e Envelope) Exchange() []byte { return e[1 : 1+int(e[0])] }

// RoutingKey returns the key that the message was published with.
func (e Envelope) RoutingKey() []byte { return e.Address()[2+int(e[0]):] }

// Properties returns the encoded properties.
func (e Envelope) Properties() []byte { return e[len(e.Address()):] }

// WithProperties returns a copy of e with other properties.
func (e Envelope) WithProperties(p *Properties) Envelope {
	address := e.Address()
	return p.AppendTo(append(make(Envelope, 0, len(e)+64), address...))
}

// AppendTo adds m to a batch.
func (m *Message) AppendTo(b *record.Builder) {
	headers := append(make([]record.Header, 0, 3), record.Header{Name: envelopeHeader, Value: m.Envelope})
	if len(m.Blind) > 0 {
		headers = append(headers, record.Header{Name: blindHeader, Value: m.Blind})
	}
	if m.Died {
		headers = append(headers, record.Header{Name: diedHeader})
	}
	b.Append(m.Body, headers...)
}

var errNoEnvelope = errors.New("stored record has no envelope")

// Read sets m to the next record of a batch.
func (m *Message) Read(c *record.Cursor) error {
	var r record.Record
	if err := c.Next(&r); err != nil {
		return err
	}
	*m = Message{Body: r.Value}
	for name, value := range r.Headers {
		switch string(name) {
		case envelopeHeader:
			m.Envelope = value
		case blindHeader:
			m.Blind = value
		case diedHeader:
			m.Died = true
		}
	}
	e := m.Envelope
	if len(e) < 2 || int(e[0])+2 > len(e) || int(e[0])+2+int(e[1+int(e[0])]) > len(e) {
		return errNoEnvelope
	}
	return nil
}

// The headers that name further routing keys.
const (
	HeaderCC  = "CC"
	HeaderBCC = "BCC"
)

// AppendKeys appends the routing keys in a CC or BCC list.
func AppendKeys(keys [][]byte, list field.Array) [][]byte {
	for v := range list.All() {
		if v.Type == field.TypeString {
			keys = append(keys, v.Data)
		}
	}
	return keys
}
