package broker

import (
	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/delivery"
	"github.com/ferrymq/ferry/internal/fault"
)

// queue joins a queue's declaration in the catalog to its state on a data shard.
type queue struct {
	*catalog.Queue
	behaviour
	machine *delivery.Machine

	state   *delivery.Queue // set before created is closed; nil if the broker stopped first
	created chan struct{}
	gone    chan struct{} // closed once the catalog has forgotten the queue
}

func attached(q *catalog.Queue) *queue { return q.Attachment.(*queue) }

func (q *queue) resource() fault.Resource { return catalog.QueueName(q.Namespace, q.Name) }

// dropOrphans finishes the deletions that a crash interrupted.
func (b *Broker) dropOrphans() {
	for _, m := range b.machines {
		for _, id := range m.QueueIDs() {
			if b.catalog.QueueByID(id) == nil {
				m.Drop(id)
			}
		}
	}
}

// reconciler makes the data shards follow the catalog.
type reconciler struct{ *Broker }

// QueueAdded proposes the queue to its shard before any publisher can see it, so
// no publish can arrive there first.
func (r reconciler) QueueAdded(declared *catalog.Queue) {
	q := &queue{
		Queue: declared, behaviour: behaviourOf(declared), machine: r.machines[declared.Shard],
		created: make(chan struct{}), gone: make(chan struct{}),
	}
	declared.Attachment = q
	if q.state = q.machine.Queue(q.ID); q.state != nil {
		close(q.created)
		return
	}
	q.machine.Create(q.ID, q.Settings, func(delivery.Result) {
		q.state = q.machine.Queue(q.ID)
		close(q.created)
	})
}

func (r reconciler) QueueRemoved(declared *catalog.Queue) {
	q := attached(declared)
	q.machine.Drop(q.ID)
	close(q.gone)
}

// removeClosed deletes queues that have been closed, after their dead letters have left.
func (b *Broker) removeClosed(queues ...*delivery.Queue) error {
	if len(queues) == 0 {
		return nil
	}
	ids := make([]uint64, len(queues))
	for i, q := range queues {
		if err := q.AwaitDoomed(); err != nil {
			return err
		}
		ids[i] = q.ID
	}
	return b.catalog.DeleteQueues(ids...)
}
