// Package catalog is the state machine of shard 0: namespaces, users, exchanges,
// queues and bindings.
//
// All of it is in memory, and all of it is stored. Ids are never reused. The
// exported fields of what it returns never change; a change makes a new value.
// Commands check only what concurrent commands could have made false: who may do
// what, and whether arguments are valid, is the broker's business.
package catalog

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/shard"
	"github.com/ferrymq/ferry/internal/state"
)

// Observer hears of queues as commands add and remove them. It is called with the
// catalog locked, so it must not block or call back.
type Observer interface {
	QueueAdded(*Queue)
	QueueRemoved(*Queue)
}

// settings is the catalog's own stored record.
type settings struct {
	LastID uint64
	// Placed counts the durable queues ever made, to place the next.
	Placed      uint64
	Initialised bool
	// AdminPasswordSet records that an operator once supplied one.
	AdminPasswordSet bool
}

// Catalog is the registry. Its methods are safe for concurrent use.
type Catalog struct {
	shard   *shard.Shard
	version atomic.Uint64

	mu         sync.RWMutex
	observer   Observer
	settings   settings
	namespaces map[string]*Namespace
	users      map[string]*User
	exchanges  map[uint64]*Exchange
	queues     map[uint64]*Queue
}

// Load reads the catalog from its shard's stored state.
func Load(s *shard.Shard) (*Catalog, error) {
	c := &Catalog{
		shard: s, namespaces: map[string]*Namespace{}, users: map[string]*User{},
		exchanges: map[uint64]*Exchange{}, queues: map[uint64]*Queue{},
	}
	for _, load := range []func() error{
		loader(c, state.Settings, func(s *settings) { c.settings = *s }),
		loader(c, state.Users, func(u *User) { c.users[u.Name] = u }),
		loader(c, state.Namespaces, c.linkNamespace),
		loader(c, state.Exchanges, c.linkExchange),
		loader(c, state.Declared, c.linkQueue),
		loader(c, state.Bindings, c.linkBinding),
	} {
		if err := load(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func loader[T any](c *Catalog, table state.Table, link func(*T)) func() error {
	return func() error {
		return c.shard.Space.Scan(table, nil, nil, func(_, value []byte) error {
			item := new(T)
			err := codec.Unmarshal(value, item)
			if err == nil {
				link(item)
			}
			return err
		})
	}
}

// Observe tells o of every queue there is, and from now on of every change.
func (c *Catalog) Observe(o Observer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observer = o
	for _, q := range c.queues {
		o.QueueAdded(q)
	}
}

// Version changes whenever the catalog does, which tells a cache that it is stale.
func (c *Catalog) Version() uint64 { return c.version.Load() }

func (c *Catalog) nextID() uint64 {
	c.settings.LastID++
	return c.settings.LastID
}

func (c *Catalog) store(table state.Table, key []byte, item any) {
	c.shard.Space.Set(table, key, codec.Marshal(item))
}

// Save implements shard.Machine.
func (c *Catalog) Save() { c.store(state.Settings, nil, &c.settings) }

// Moved implements shard.Machine. The catalog has no pointers.
func (c *Catalog) Moved() {}

func sortedValues[T any](m map[string]T) []T {
	values := make([]T, 0, len(m))
	for _, name := range slices.SortedFunc(maps.Keys(m), strings.Compare) {
		values = append(values, m[name])
	}
	return values
}
