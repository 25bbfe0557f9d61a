package catalog

import (
	"slices"
	"strings"

	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/route"
	"github.com/ferrymq/ferry/internal/state"
)

// Binding names a link from an exchange to a queue or to another exchange.
type Binding struct {
	Namespace   string
	Source      string
	Destination string
	ToExchange  bool        `cbor:",omitempty"`
	Key         string      `cbor:",omitempty"`
	Arguments   field.Table `cbor:",omitempty"`
}

// binding is a Binding that exists. Queues and exchanges share one series of ids.
type binding struct {
	ID, Source, Destination uint64
	Key                     string      `cbor:",omitempty"`
	Arguments               field.Table `cbor:",omitempty"`

	source, exchange *Exchange
	queue            *Queue
}

// bindingKey tells an exchange's bindings apart. The order of arguments does not.
type bindingKey struct {
	destination    uint64
	key, arguments string
}

func (b *binding) key() bindingKey {
	var fields []string
	for name, value := range b.Arguments.All() {
		fields = append(fields, string(field.Table{}.Append(string(name), value)))
	}
	slices.Sort(fields)
	return bindingKey{b.Destination, b.Key, strings.Join(fields, "")}
}

func (c *Catalog) linkBinding(b *binding) {
	b.source, b.exchange, b.queue = c.exchanges[b.Source], c.exchanges[b.Destination], c.queues[b.Destination]
	if b.queue != nil && b.queue.inbound == nil {
		b.queue.inbound = map[*binding]struct{}{}
	}
	b.source.outbound[b.key()], b.inbound()[b] = b, struct{}{}
	b.source.table.Bind(b, b.Key, b.Arguments)
}

func (b *binding) inbound() map[*binding]struct{} {
	if b.queue != nil {
		return b.queue.inbound
	}
	return b.exchange.inbound
}

func (c *Catalog) removeBinding(b *binding) {
	delete(b.source.outbound, b.key())
	delete(b.inbound(), b)
	b.source.table.Unbind(b, b.Key)
	c.shard.Space.Delete(state.Bindings, state.Key(b.ID))
	if b.source.AutoDelete && len(b.source.outbound) == 0 {
		c.removeExchange(b.source)
	}
}

// resolve finds both ends of a binding, and the binding itself if it exists.
func (c *Catalog) resolve(spec *Binding) (b *binding, exists bool, err error) {
	source := c.exchange(spec.Namespace, spec.Source)
	if source == nil {
		return nil, false, ExchangeName(spec.Namespace, spec.Source).Missing()
	}
	b = &binding{Source: source.ID, Key: spec.Key, Arguments: spec.Arguments}
	if x := c.exchange(spec.Namespace, spec.Destination); spec.ToExchange && x != nil {
		b.Destination = x.ID
	} else if spec.ToExchange {
		return nil, false, ExchangeName(spec.Namespace, spec.Destination).Missing()
	} else if q := c.queue(spec.Namespace, spec.Destination); q != nil {
		b.Destination = q.ID
	} else {
		return nil, false, QueueName(spec.Namespace, spec.Destination).Missing()
	}
	if existing := source.outbound[b.key()]; existing != nil {
		return existing, true, nil
	}
	if err := route.CheckBinding(source.Type, spec.Arguments); err != nil {
		return nil, false, fault.New(fault.Precondition, "%v", err)
	}
	return b, false, nil
}

// Bind adds a binding, unless it exists.
func (c *Catalog) Bind(spec Binding) error {
	c.mu.RLock()
	_, exists, err := c.resolve(&spec)
	c.mu.RUnlock()
	if exists || err != nil {
		return err // clients repeat their bindings at every start, and need not wait for a sync
	}
	return do(c, &bind{Binding: spec})
}

// Unbind removes a binding, if it exists.
func (c *Catalog) Unbind(spec Binding) error { return do(c, &bind{spec, true}) }

type bind struct {
	Binding Binding
	Remove  bool `cbor:",omitempty"`
}

func (*bind) op() byte { return opBind }

func (cmd *bind) apply(c *Catalog) (any, error) {
	b, exists, err := c.resolve(&cmd.Binding)
	switch {
	case cmd.Remove && exists:
		c.removeBinding(b)
	case !cmd.Remove && err != nil:
		return nil, err
	case !cmd.Remove && !exists:
		b.ID = c.nextID()
		c.linkBinding(b)
		c.store(state.Bindings, state.Key(b.ID), b)
	}
	return nil, nil
}
