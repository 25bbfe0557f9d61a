package catalog

import (
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/route"
	"github.com/ferrymq/ferry/internal/state"
)

// DefaultNamespace is the namespace that a new broker has.
const DefaultNamespace = "/"

// Namespace is an isolated set of exchanges and queues: an AMQP virtual host.
type Namespace struct {
	ID               uint64
	Name             string
	Description      string   `cbor:",omitempty"`
	Tags             []string `cbor:",omitempty"`
	DefaultQueueType string   `cbor:",omitempty"`

	exchanges map[string]*Exchange
	queues    map[string]*Queue
}

var builtinExchanges = []Exchange{
	{Name: "amq.direct", Type: route.Direct},
	{Name: "amq.fanout", Type: route.Fanout},
	{Name: "amq.topic", Type: route.Topic},
	{Name: "amq.headers", Type: route.Headers},
	{Name: "amq.match", Type: route.Headers},
	{Name: "amq.rabbitmq.trace", Type: route.Topic, Internal: true},
}

// Namespace returns a namespace, or nil.
func (c *Catalog) Namespace(name string) *Namespace {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.namespaces[name]
}

// Namespaces lists the namespaces by name.
func (c *Catalog) Namespaces() []*Namespace {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return sortedValues(c.namespaces)
}

// NoNamespace is the fault for a namespace that does not exist.
func NoNamespace(name string) error { return fault.New(fault.NotFound, "vhost %s not found", name) }

func (c *Catalog) linkNamespace(ns *Namespace) {
	if old := c.namespaces[ns.Name]; old != nil {
		ns.exchanges, ns.queues = old.exchanges, old.queues
	} else {
		ns.exchanges, ns.queues = map[string]*Exchange{}, map[string]*Queue{}
	}
	c.namespaces[ns.Name] = ns
}

// PutNamespace creates a namespace, or replaces the description of one.
func (c *Catalog) PutNamespace(ns Namespace) (created bool, err error) {
	return run[bool](c, &putNamespace{ns})
}

type putNamespace struct{ Namespace Namespace }

func (*putNamespace) op() byte { return opPutNamespace }

func (cmd *putNamespace) apply(c *Catalog) (any, error) {
	ns := &cmd.Namespace
	old := c.namespaces[ns.Name]
	if old != nil {
		ns.ID = old.ID
	} else {
		ns.ID = c.nextID()
	}
	c.linkNamespace(ns)
	c.store(state.Namespaces, []byte(ns.Name), ns)
	if old == nil {
		for _, x := range builtinExchanges {
			x.Namespace, x.Durable = ns.Name, true
			c.addExchange(&x)
		}
	}
	return old == nil, nil
}

// DeleteNamespace removes a namespace with all that is in it, and the permissions on it.
func (c *Catalog) DeleteNamespace(name string) error { return do(c, &deleteNamespace{name}) }

type deleteNamespace struct{ Name string }

func (*deleteNamespace) op() byte { return opDeleteNamespace }

func (cmd *deleteNamespace) apply(c *Catalog) (any, error) {
	ns := c.namespaces[cmd.Name]
	if ns == nil {
		return nil, NoNamespace(cmd.Name)
	}
	for _, q := range sortedValues(ns.queues) {
		c.removeQueue(q)
	}
	for _, x := range ns.exchanges {
		c.removeExchange(x)
	}
	for _, u := range c.users {
		if _, granted := u.Permissions[ns.Name]; granted {
			c.setPermission(u, ns.Name, nil)
		}
	}
	delete(c.namespaces, ns.Name)
	c.shard.Space.Delete(state.Namespaces, []byte(ns.Name))
	return nil, nil
}

// Initialise gives a new catalog its default namespace and first user, who may
// do everything there. It does nothing to a catalog that has had them.
func (c *Catalog) Initialise(first func() (User, error)) error {
	c.mu.RLock()
	done := c.settings.Initialised
	c.mu.RUnlock()
	if done {
		return nil
	}
	user, err := first()
	if err != nil {
		return err
	}
	return do(c, &initialise{user})
}

type initialise struct{ User User }

func (*initialise) op() byte { return opInitialise }

func (cmd *initialise) apply(c *Catalog) (any, error) {
	if c.settings.Initialised {
		return nil, nil
	}
	c.settings.Initialised = true
	c.setPermission(&cmd.User, DefaultNamespace, &FullPermission)
	return (&putNamespace{Namespace{Name: DefaultNamespace}}).apply(c)
}
