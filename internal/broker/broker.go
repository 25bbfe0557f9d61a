// Package broker is the one API that gateways call. It authorises, routes and
// limits, and hides which shard holds what.
//
// Publishing and consuming are asynchronous, batched and bounded by credit.
// Changes to the topology block until they are durable. An error that a client
// caused is a *fault.Error, with a text that is fit to show.
//
// Locks are taken in one order: the catalog, then a data shard, then whatever a
// gateway holds in its callbacks.
package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"sync"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/delivery"
	"github.com/ferrymq/ferry/internal/shard"
)

// DefaultMaxMessageSize is the largest body accepted, unless Options says otherwise.
const DefaultMaxMessageSize = 128 << 20

// NodeName returns the name by which clients and operators know this node.
var NodeName = sync.OnceValue(func() string {
	host, _ := os.Hostname() // a name without it serves too
	return "ferry@" + host
})

// Storage is where and how a broker keeps its data.
type Storage = shard.Options

// Options configures a broker.
type Options struct {
	Storage        Storage
	Access         Access
	MaxMessageSize int
}

// Broker is a running broker.
type Broker struct {
	opts     Options
	log      *slog.Logger
	node     *shard.Node
	catalog  *catalog.Catalog
	machines map[shard.ID]*delivery.Machine
	cache    delivery.Cache
	flow     flow
	mover    *mover
	logins   logins

	mu          sync.Mutex
	sessions    map[*Session]struct{}
	lastSession uint64
}

// Open recovers a broker from its directory, or starts a new one there.
func Open(opts Options) (*Broker, error) {
	opts.MaxMessageSize = cmp.Or(opts.MaxMessageSize, DefaultMaxMessageSize)
	b := &Broker{opts: opts, machines: map[shard.ID]*delivery.Machine{}, sessions: map[*Session]struct{}{}}
	b.mover = newMover(b)
	var err error
	if b.node, err = shard.Open(opts.Storage, host{b}); err != nil {
		return nil, err
	}
	b.log = b.node.Log
	if err := b.lead(); err != nil {
		return nil, errors.Join(err, b.node.Close())
	}
	b.mover.start()
	return b, nil
}

func (b *Broker) lead() error {
	if err := b.catalog.DropLocalQueues(); err != nil {
		return err
	}
	// Queues that a crash left uncreated come first: an outbox may have mail for them.
	b.catalog.Observe(reconciler{b})
	for _, m := range b.machines {
		if err := m.Lead(); err != nil {
			return err
		}
	}
	b.dropOrphans()
	// A transaction that the last run left half done is whole before anyone looks.
	if err := b.node.Drain(); err != nil {
		return err
	}
	return b.setUpAccess()
}

// MaxMessageSize returns the largest body that may be published.
func (b *Broker) MaxMessageSize() int { return b.opts.MaxMessageSize }

// Failed is closed when the broker has stopped itself, because its disk can no
// longer be trusted. Close then returns the cause.
func (b *Broker) Failed() <-chan struct{} { return b.node.Failed() }

// Err returns why the broker stopped itself, or nil.
func (b *Broker) Err() error { return b.node.Err() }

// BeginStop says that sessions are about to be closed, and ends deliveries. If the
// disk is too full to record the closing, the broker fails instead of waiting for room.
func (b *Broker) BeginStop() {
	b.node.BeginStop()
	for _, m := range b.machines {
		m.Pause()
	}
}

// Close stops the broker, once its sessions have been closed.
func (b *Broker) Close() error {
	b.BeginStop()
	b.flow.setLow(false) // the reserve has room for what was held back
	b.mover.stop()
	for _, m := range b.machines {
		m.Resign()
	}
	return b.node.Close()
}

// host is the broker as the layers below see it.
type host struct{ *Broker }

func (h host) Machine(s *shard.Shard) (_ shard.Machine, err error) {
	if s.ID == shard.Catalog {
		h.catalog, err = catalog.Load(s)
		return h.catalog, err
	}
	h.machines[s.ID], err = delivery.Load(s, h, &h.cache)
	return h.machines[s.ID], err
}

func (h host) DiskLow(low bool)                        { h.flow.setLow(low) }
func (h host) Neighbour(id shard.ID) *delivery.Machine { return h.machines[id] }
func (h host) Doomed(q *delivery.Queue)                { h.mover.schedule(q) }

func (h host) Abandoned(q *delivery.Queue) {
	go func() { _ = h.removeClosed(q) }() // it fails only if the broker stops
}
