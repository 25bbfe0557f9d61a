package catalog

import (
	"maps"
	"slices"

	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/shard"
	"github.com/ferrymq/ferry/internal/state"
)

// Queue is a queue's declaration and its place.
type Queue struct {
	ID              uint64
	Namespace, Name string
	Shard           shard.ID
	Type            string
	Durable         bool `cbor:",omitempty"`
	AutoDelete      bool `cbor:",omitempty"`
	// Owner is the session that has an exclusive queue to itself, or zero.
	Owner     uint64      `cbor:",omitempty"`
	Arguments field.Table `cbor:",omitempty"`

	// Attachment belongs to the Observer, which sets it in QueueAdded.
	Attachment any `cbor:"-"`

	inbound map[*binding]struct{}
}

// QueueName names a queue in a fault.
func QueueName(namespace, name string) fault.Resource {
	return fault.Resource{Kind: "queue", Name: name, Namespace: namespace}
}

// Queue returns a queue, or nil.
func (c *Catalog) Queue(namespace, name string) *Queue {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.queue(namespace, name)
}

func (c *Catalog) queue(namespace, name string) *Queue {
	if ns := c.namespaces[namespace]; ns != nil {
		return ns.queues[name]
	}
	return nil
}

// QueueByID returns a queue, or nil.
func (c *Catalog) QueueByID(id uint64) *Queue {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.queues[id]
}

func (c *Catalog) linkQueue(q *Queue) {
	c.queues[q.ID], c.namespaces[q.Namespace].queues[q.Name] = q, q
}

func (c *Catalog) removeQueue(q *Queue) {
	delete(c.queues, q.ID)
	delete(c.namespaces[q.Namespace].queues, q.Name)
	c.shard.Space.Delete(state.Declared, state.Key(q.ID))
	for b := range q.inbound {
		c.removeBinding(b)
	}
	if c.observer != nil {
		c.observer.QueueRemoved(q)
	}
}

// DeclareQueue creates and places a queue. It returns nil if the name is taken.
func (c *Catalog) DeclareQueue(q Queue) (*Queue, error) {
	return run[*Queue](c, &declareQueue{q, c.shard.Node().DataShards()})
}

type declareQueue struct {
	Queue      Queue
	DataShards int
}

func (*declareQueue) op() byte { return opDeclareQueue }

func (cmd *declareQueue) apply(c *Catalog) (any, error) {
	q := &cmd.Queue
	if c.namespaces[q.Namespace] == nil {
		return nil, NoNamespace(q.Namespace)
	} else if c.queue(q.Namespace, q.Name) != nil {
		return nil, nil
	}
	q.ID, q.Shard = c.nextID(), shard.Local
	if q.Durable {
		q.Shard = shard.ID(1 + c.settings.Placed%uint64(cmd.DataShards))
		c.settings.Placed++
	}
	c.linkQueue(q)
	c.store(state.Declared, state.Key(q.ID), q)
	if c.observer != nil {
		c.observer.QueueAdded(q)
	}
	return q, nil
}

// DeleteQueues removes those of the queues that exist, with their bindings.
func (c *Catalog) DeleteQueues(ids ...uint64) error { return do(c, &deleteQueues{ids}) }

type deleteQueues struct{ IDs []uint64 }

func (*deleteQueues) op() byte { return opDeleteQueue }

func (cmd *deleteQueues) apply(c *Catalog) (any, error) {
	for _, id := range cmd.IDs {
		if q := c.queues[id]; q != nil {
			c.removeQueue(q)
		}
	}
	return nil, nil
}

// DropLocalQueues removes the queues that did not outlive the node's last run.
func (c *Catalog) DropLocalQueues() error { return do(c, &dropLocalQueues{}) }

type dropLocalQueues struct{}

func (*dropLocalQueues) op() byte { return opDropLocalQueues }

func (*dropLocalQueues) apply(c *Catalog) (any, error) {
	for _, id := range slices.Sorted(maps.Keys(c.queues)) {
		if q := c.queues[id]; q.Shard == shard.Local {
			c.removeQueue(q)
		}
	}
	return nil, nil
}
