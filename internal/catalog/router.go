package catalog

import (
	"cmp"
	"slices"

	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/route"
)

// Router finds the queues that a message goes to. It keeps its working space
// between calls, so each goroutine needs its own. The zero Router is ready for use.
type Router struct {
	// Queues is the last result, each queue once, ordered by shard.
	Queues []*Queue
	// UsedHeaders says that the last result depended on the message's headers.
	UsedHeaders bool

	visited []*Exchange
	matches []*binding
}

// Route follows the bindings from an exchange, which it returns, or nil if there
// is no such. The default exchange, named "", leads to the queue that a key names.
func (r *Router) Route(c *Catalog, namespace string, exchange []byte, keys [][]byte, headers field.Table) *Exchange {
	c.mu.RLock()
	defer c.mu.RUnlock()
	r.Queues, r.visited, r.UsedHeaders = r.Queues[:0], r.visited[:0], false
	ns := c.namespaces[namespace]
	if ns == nil {
		return nil
	}
	first := r.enter(ns, exchange, keys)
	for i := 0; i < len(r.visited); i++ {
		r.follow(ns, r.visited[i], keys, headers)
	}
	if len(r.Queues) > 1 {
		slices.SortFunc(r.Queues, func(a, b *Queue) int { return cmp.Or(cmp.Compare(a.Shard, b.Shard), cmp.Compare(a.ID, b.ID)) })
		r.Queues = slices.Compact(r.Queues)
	}
	return first
}

var defaultExchange = &Exchange{Type: route.Direct, Durable: true}

func (r *Router) enter(ns *Namespace, name []byte, keys [][]byte) *Exchange {
	if len(name) > 0 {
		x := ns.exchanges[string(name)]
		r.visit(x)
		return x
	}
	for _, key := range keys {
		if q := ns.queues[string(key)]; q != nil {
			r.Queues = append(r.Queues, q)
		}
	}
	return defaultExchange
}

func (r *Router) visit(x *Exchange) {
	if x != nil && !slices.Contains(r.visited, x) {
		r.visited = append(r.visited, x)
	}
}

func (r *Router) follow(ns *Namespace, x *Exchange, keys [][]byte, headers field.Table) {
	r.UsedHeaders = r.UsedHeaders || x.Type == route.Headers
	r.matches = r.matches[:0]
	for _, key := range keys {
		r.matches = x.table.Match(r.matches, key, headers)
		if x.Type == route.Fanout || x.Type == route.Headers {
			break // further keys would only repeat the matches
		}
	}
	for _, b := range r.matches {
		if b.queue != nil {
			r.Queues = append(r.Queues, b.queue)
		} else {
			r.visit(b.exchange)
		}
	}
	if len(r.matches) == 0 && x.alternate.Present() {
		r.enter(ns, x.alternate.Data, keys)
	}
}
