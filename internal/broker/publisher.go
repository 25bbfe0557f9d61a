package broker

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/message"
	"github.com/ferrymq/ferry/internal/partition"
)

// tagImpersonator lets a user publish under another's name.
const tagImpersonator = "impersonator"

// smallShipment is a size that the disk's free limit always covers.
const smallShipment = 16 << 20

// Publisher checks and routes one ordered stream of messages, which it numbers
// from 1. It gathers them until Flush, Commit or Rollback.
type Publisher struct {
	// ReplyTo is the queue that stands in for ReplyQueue as a reply address, if any.
	ReplyTo string

	session  *Session
	batcher  batcher
	number   uint64 // of the last message
	flushed  uint64 // of the last message handed over
	receipts receipts

	properties message.Properties
	keys       [][]byte
	router     catalog.Router
	last       lastRoute
}

// lastRoute spares a message that is addressed like the one before it all routing.
type lastRoute struct {
	version  uint64
	address  message.Envelope // empty if the result may not be reused
	priority uint8
	ttl      int64

	writable     []byte // the exchange last authorised
	writableThen uint64 // in this version of the catalog
}

// NewPublisher returns a publisher. It calls confirm with the fate of its messages,
// in order, from any goroutine; confirm must not block.
func (s *Session) NewPublisher(confirm func(Confirmation)) *Publisher {
	return &Publisher{session: s, receipts: receipts{confirm: confirm}}
}

// Published returns the number of the last message.
func (p *Publisher) Published() uint64 { return p.number }

// Gathered returns the size of what waits for Flush or Commit.
func (p *Publisher) Gathered() int { return p.batcher.size }

// Publish gathers a message and reports whether any queue will get it. The
// properties must be well formed; it may replace them in m.
func (p *Publisher) Publish(m *message.Message) (routed bool, err error) {
	if err := p.properties.Parse(m.Envelope.Properties()); err != nil {
		return false, malformed(err)
	}
	version := p.session.broker.catalog.Version()
	if err := p.authorise(m.Envelope.Exchange(), version); err != nil {
		return false, err
	}
	ttl, err := p.inspect(m)
	if err != nil {
		return false, err
	}
	last, priority := &p.last, p.properties.Priority()
	sameRoute := version == last.version && len(p.keys) == 1 && bytes.Equal(m.Envelope.Address(), last.address)
	if !sameRoute {
		if err := p.route(m, version); err != nil {
			return false, err
		}
	}
	b := p.session.broker
	copies := min(len(p.router.Queues), len(b.machines))
	if size := p.batcher.size + len(m.Body)*copies; size > smallShipment && !b.node.HasRoomFor(size) {
		return false, fault.New(fault.Precondition, "the disk has no room for %d more bytes", size)
	}
	if !sameRoute || priority != last.priority || ttl != last.ttl || !p.batcher.stillAimed() {
		p.batcher.aim(p.router.Queues, priority, ttl)
		last.priority, last.ttl = priority, ttl
	}
	p.number++
	p.batcher.add(m, p.number)
	return len(p.router.Queues) > 0, nil
}

func malformed(err error) error { return fault.New(fault.Malformed, "%v", err) }

func (p *Publisher) authorise(exchange []byte, version uint64) error {
	last := &p.last
	if version == last.writableThen && bytes.Equal(exchange, last.writable) {
		return nil
	}
	if err := p.session.authorise(write, p.session.exchangeName(string(exchange))); err != nil {
		return err
	}
	last.writable, last.writableThen = append(last.writable[:0], exchange...), version
	return nil
}

func (p *Publisher) route(m *message.Message, version uint64) error {
	s, last := p.session, &p.last
	last.version, last.address = version, last.address[:0]
	exchange := p.router.Route(s.broker.catalog, s.namespace, m.Envelope.Exchange(), p.keys, p.properties.Headers())
	if exchange == nil {
		return s.exchangeName(string(m.Envelope.Exchange())).Missing()
	} else if exchange.Internal {
		return fault.New(fault.Denied, "cannot publish to internal %s", s.exchangeName(exchange.Name))
	}
	if len(p.keys) == 1 && !p.router.UsedHeaders {
		last.address = append(last.address, m.Envelope.Address()...)
	}
	return nil
}

// inspect checks the properties that the broker acts on, collects the routing
// keys, and returns the message's own time to live.
func (p *Publisher) inspect(m *message.Message) (ttl int64, err error) {
	props := &p.properties
	p.keys = append(p.keys[:0], m.Envelope.RoutingKey())
	if len(props.Headers()) > 0 {
		if err := p.inspectHeaders(m); err != nil {
			return 0, err
		}
	}
	if string(props.Get(message.ReplyTo)) == ReplyQueue {
		if p.ReplyTo == "" {
			return 0, fault.New(fault.Precondition, "fast reply consumer does not exist")
		}
		props.Set(message.ReplyTo, []byte(p.ReplyTo))
		m.Envelope = m.Envelope.WithProperties(props)
	}
	if claimed := props.Get(message.UserID); props.Has(message.UserID) && string(claimed) != p.session.userName {
		if user := p.session.currentRights().user; user == nil || !slices.Contains(user.Tags, tagImpersonator) {
			return 0, fault.New(fault.Precondition, "user_id property set to '%s' but authenticated user was '%s'", claimed, p.session.userName)
		}
	}
	if !props.Has(message.Expiration) {
		return partition.NoTTL, nil
	}
	return parseExpiration(props.Get(message.Expiration))
}

func (p *Publisher) inspectHeaders(m *message.Message) error {
	headers, hasBlind := p.properties.Headers(), false
	if err := headers.Validate(); err != nil {
		return malformed(err)
	}
	for name, v := range headers.All() {
		blind := string(name) == message.HeaderBCC
		if !blind && string(name) != message.HeaderCC {
			continue
		} else if v.Type != field.TypeArray {
			return fault.New(fault.Precondition, `invalid message: {unacceptable_type_in_header,"%s",%s}`, name, v.Type)
		}
		p.keys = message.AppendKeys(p.keys, v.Array())
		if blind {
			m.Blind, hasBlind = v.Array(), true
		}
	}
	if hasBlind {
		p.properties.Set(message.Headers, headers.Without(message.HeaderBCC))
		m.Envelope = m.Envelope.WithProperties(&p.properties)
	}
	return nil
}

func parseExpiration(text []byte) (int64, error) {
	ttl, err := strconv.ParseInt(string(text), 10, 64)
	var problem string
	if err == nil {
		if ttl >= 0 && ttl <= maxTTL {
			return ttl, nil
		}
		problem = integer(0, maxTTL, "value_too_large")(field.Int(ttl))
	} else if unsigned := bytes.TrimLeft(text, "+-"); len(unsigned) == 0 || unsigned[0] < '0' || unsigned[0] > '9' {
		problem = "no_integer"
	} else if rest := bytes.TrimLeft(unsigned, "0123456789"); len(rest) > 0 {
		problem = "{leftover_string," + strconv.Quote(string(rest)) + "}"
	} else {
		problem = "{value_too_large," + string(text) + "}"
	}
	return 0, fault.New(fault.Precondition, "invalid expiration '%s': %s", text, problem)
}
