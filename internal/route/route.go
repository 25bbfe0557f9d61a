// Package route matches messages against an exchange's bindings.
//
// Except for headers tables, a match costs nothing for bindings that do not
// match. A table may be matched concurrently, but not while it changes.
package route

import (
	"slices"

	"github.com/ferrymq/ferry/internal/field"
)

// Table holds the bindings of one exchange. Each binding is a distinct B.
type Table[B comparable] interface {
	Bind(binding B, key string, args field.Table)
	Unbind(binding B, key string)
	// Match appends the bindings that match, each once.
	Match(found []B, key []byte, headers field.Table) []B
}

// The exchange types.
const (
	Direct  = "direct"
	Fanout  = "fanout"
	Topic   = "topic"
	Headers = "headers"
)

// New returns an empty table for an exchange type, or nil if there is no such type.
func New[B comparable](kind string) Table[B] {
	switch kind {
	case Direct:
		return direct[B]{}
	case Fanout:
		return &fanout[B]{}
	case Topic:
		return &topicNode[B]{}
	case Headers:
		return &headers[B]{rules: map[B]*headerRule{}}
	}
	return nil
}

type direct[B comparable] map[string]*bag[B]

func (d direct[B]) Bind(binding B, key string, _ field.Table) {
	if d[key] == nil {
		d[key] = &bag[B]{}
	}
	d[key].add(binding)
}

func (d direct[B]) Unbind(binding B, key string) {
	d[key].remove(binding)
	if len(d[key].items) == 0 {
		delete(d, key)
	}
}

func (d direct[B]) Match(found []B, key []byte, _ field.Table) []B {
	if bound := d[string(key)]; bound != nil {
		return append(found, bound.items...)
	}
	return found
}

type fanout[B comparable] struct{ bag[B] }

func (f *fanout[B]) Bind(binding B, _ string, _ field.Table)      { f.add(binding) }
func (f *fanout[B]) Unbind(binding B, _ string)                   { f.remove(binding) }
func (f *fanout[B]) Match(found []B, _ []byte, _ field.Table) []B { return append(found, f.items...) }

// bag is a set that is quick to list. It keeps an index only once it is large.
type bag[B comparable] struct {
	items []B
	index map[B]int
}

const smallBag = 32

func (b *bag[B]) add(item B) {
	b.items = append(b.items, item)
	if b.index == nil && len(b.items) > smallBag {
		b.index = make(map[B]int)
		for i, item := range b.items {
			b.index[item] = i
		}
	} else if b.index != nil {
		b.index[item] = len(b.items) - 1
	}
}

func (b *bag[B]) remove(item B) {
	last := len(b.items) - 1
	at, indexed := b.index[item]
	if indexed {
		b.index[b.items[last]] = at
		delete(b.index, item)
	} else {
		at = slices.Index(b.items, item)
	}
	b.items[at] = b.items[last]
	b.items = slices.Delete(b.items, last, last+1)
}
