package catalog

import (
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/route"
	"github.com/ferrymq/ferry/internal/state"
)

// AlternateArgument names the exchange that takes what an exchange cannot route.
const AlternateArgument = "alternate-exchange"

// Exchange is a routing table.
type Exchange struct {
	ID              uint64
	Namespace, Name string
	Type            string
	Durable         bool        `cbor:",omitempty"`
	AutoDelete      bool        `cbor:",omitempty"`
	Internal        bool        `cbor:",omitempty"`
	Arguments       field.Table `cbor:",omitempty"`

	alternate field.Value
	table     route.Table[*binding]
	outbound  map[bindingKey]*binding
	inbound   map[*binding]struct{}
}

// ExchangeName names an exchange in a fault.
func ExchangeName(namespace, name string) fault.Resource {
	return fault.Resource{Kind: "exchange", Name: name, Namespace: namespace}
}

// Exchange returns an exchange, or nil.
func (c *Catalog) Exchange(namespace, name string) *Exchange {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.exchange(namespace, name)
}

func (c *Catalog) exchange(namespace, name string) *Exchange {
	if ns := c.namespaces[namespace]; ns != nil {
		return ns.exchanges[name]
	}
	return nil
}

func (c *Catalog) linkExchange(x *Exchange) {
	x.alternate, x.table = x.Arguments.Get(AlternateArgument), route.New[*binding](x.Type)
	x.outbound, x.inbound = map[bindingKey]*binding{}, map[*binding]struct{}{}
	c.exchanges[x.ID], c.namespaces[x.Namespace].exchanges[x.Name] = x, x
}

func (c *Catalog) addExchange(x *Exchange) {
	x.ID = c.nextID()
	c.linkExchange(x)
	c.store(state.Exchanges, state.Key(x.ID), x)
}

func (c *Catalog) removeExchange(x *Exchange) {
	if c.exchanges[x.ID] == nil {
		return // a cascade through a cycle of bindings came back to it
	}
	delete(c.exchanges, x.ID)
	delete(c.namespaces[x.Namespace].exchanges, x.Name)
	c.shard.Space.Delete(state.Exchanges, state.Key(x.ID))
	for _, b := range x.outbound {
		c.removeBinding(b)
	}
	for b := range x.inbound {
		c.removeBinding(b)
	}
}

// DeclareExchange returns the exchange of that name, which it creates as x if there is none.
func (c *Catalog) DeclareExchange(x Exchange) (*Exchange, error) {
	return run[*Exchange](c, &declareExchange{x})
}

type declareExchange struct{ Exchange Exchange }

func (*declareExchange) op() byte { return opDeclareExchange }

func (cmd *declareExchange) apply(c *Catalog) (any, error) {
	x := &cmd.Exchange
	if c.namespaces[x.Namespace] == nil {
		return nil, NoNamespace(x.Namespace)
	}
	if c.exchange(x.Namespace, x.Name) == nil {
		c.addExchange(x)
	}
	return c.exchange(x.Namespace, x.Name), nil
}

// DeleteExchange removes an exchange, if it exists, with its bindings.
func (c *Catalog) DeleteExchange(namespace, name string, ifUnused bool) error {
	return do(c, &deleteExchange{namespace, name, ifUnused})
}

type deleteExchange struct {
	Namespace, Name string
	IfUnused        bool
}

func (*deleteExchange) op() byte { return opDeleteExchange }

func (cmd *deleteExchange) apply(c *Catalog) (any, error) {
	x := c.exchange(cmd.Namespace, cmd.Name)
	if x == nil {
		return nil, nil
	} else if cmd.IfUnused && len(x.outbound) > 0 {
		return nil, fault.New(fault.Precondition, "%s in use", ExchangeName(x.Namespace, x.Name))
	}
	c.removeExchange(x)
	return nil, nil
}
