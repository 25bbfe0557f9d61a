package broker

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ferrymq/ferry/internal/route"
)

type link struct {
	source, destination, key string
}

// topologyModel runs the real catalog beside a list of bindings. Queues and
// exchanges have different names here, so a name alone says which it is.
type topologyModel struct {
	*fixture
	autoDelete map[string]bool     // has every exchange
	durable    map[string]bool     // has every queue
	contents   map[string][]string // by queue
	links      map[link]struct{}
	published  int
}

var (
	someExchange = rapid.SampledFrom([]string{"x1", "x2", "x3"})
	someQueue    = rapid.SampledFrom([]string{"q1", "q2", "q3", "q4"})
	someKey      = rapid.SampledFrom([]string{"a", "b"})
)

func TestTopologyBehavesLikeItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &topologyModel{newFixture(t), map[string]bool{}, map[string]bool{}, map[string][]string{}, map[link]struct{}{}, 0}
		for range 6 {
			m.declareSome(t)
			m.bind(t)
		}
		t.Repeat(map[string]func(*rapid.T){
			"declare": m.declareSome, "delete": m.deleteOne, "bind": m.bind, "unbind": m.unbind,
			"publish": m.publishSome, "restart": m.restart, "": m.checkExchanges,
		})
		for name := range m.durable {
			if got := m.drain(name); !slices.Equal(got, m.contents[name]) {
				t.Fatalf("queue %s has %q, want %q", name, got, m.contents[name])
			}
		}
	})
}

func (m *topologyModel) exists(name string) bool {
	_, isExchange := m.autoDelete[name]
	_, isQueue := m.durable[name]
	return isExchange || isQueue
}

func (m *topologyModel) declareSome(t *rapid.T) {
	if name := someExchange.Draw(t, "exchange"); !m.exists(name) {
		m.autoDelete[name] = rapid.Bool().Draw(t, "auto-delete")
		m.must(m.DeclareExchange(Exchange{Name: name, Type: route.Direct, AutoDelete: m.autoDelete[name]}))
	}
	if name := someQueue.Draw(t, "queue"); !m.exists(name) {
		m.durable[name] = rapid.Bool().Draw(t, "durable")
		m.declare(Queue{Name: name, Durable: m.durable[name]})
	}
}

func (m *topologyModel) forget(name string) {
	delete(m.autoDelete, name)
	delete(m.durable, name)
	delete(m.contents, name)
	for l := range m.links {
		if l.source == name || l.destination == name {
			m.unlink(l)
		}
	}
}

func (m *topologyModel) unlink(l link) {
	delete(m.links, l)
	if m.autoDelete[l.source] && !slices.ContainsFunc(slices.Collect(maps.Keys(m.links)), func(other link) bool { return other.source == l.source }) {
		m.forget(l.source)
	}
}

func (m *topologyModel) deleteOne(t *rapid.T) {
	name := rapid.OneOf(someExchange, someQueue).Draw(t, "name")
	m.must(m.DeleteExchange(name, false))
	_, err := m.DeleteQueue(name, false, false)
	m.must(err)
	m.forget(name)
}

func drawLink(t *rapid.T) (link, Binding) {
	l := link{someExchange.Draw(t, "source"), rapid.OneOf(someQueue, someExchange).Draw(t, "destination"), someKey.Draw(t, "key")}
	return l, Binding{Source: l.source, Destination: l.destination, ToExchange: l.destination[0] == 'x', Key: l.key}
}

func (m *topologyModel) bind(t *rapid.T) {
	l, binding := drawLink(t)
	if err := m.Bind(binding); (err == nil) != (m.exists(l.source) && m.exists(l.destination)) {
		t.Fatalf("binding %v gave %v", l, err)
	} else if err == nil {
		m.links[l] = struct{}{}
	}
}

func (m *topologyModel) unbind(t *rapid.T) {
	l, binding := drawLink(t)
	m.must(m.Unbind(binding))
	if _, bound := m.links[l]; bound {
		m.unlink(l)
	}
}

func (m *topologyModel) reach(from, key string, reached map[string]bool) {
	reached[from] = true
	for l := range m.links {
		if l.source == from && l.key == key && !reached[l.destination] {
			m.reach(l.destination, key, reached)
		}
	}
}

// publishSome mixes routes in one flush, which is what could reorder a queue.
func (m *topologyModel) publishSome(t *rapid.T) {
	for range rapid.IntRange(1, 12).Draw(t, "messages") {
		exchange, key, reached := someExchange.Draw(t, "exchange"), someKey.Draw(t, "key"), map[string]bool{}
		if m.reach(exchange, key, reached); !m.exists(exchange) {
			exchange, key = "", someQueue.Draw(t, "queue")
			reached = map[string]bool{key: true}
		}
		m.published++
		body, routed := fmt.Sprint(m.published), false
		for name := range m.durable {
			if reached[name] {
				m.contents[name], routed = append(m.contents[name], body), true
			}
		}
		if m.publish(exchange, key, 0, body) != routed {
			t.Fatalf("key %s on exchange %q: routed is not %v", key, exchange, routed)
		}
	}
	if rapid.Bool().Draw(t, "as a transaction") {
		m.must(m.publisher.Commit(nil))
	} else {
		m.flush()
	}
}

func (m *topologyModel) restart(*rapid.T) {
	m.fixture.restart()
	for name, durable := range m.durable {
		if !durable {
			m.forget(name)
		}
	}
}

func (m *topologyModel) checkExchanges(t *rapid.T) {
	for _, name := range []string{"x1", "x2", "x3"} {
		if err := m.CheckExchange(name); (err == nil) != m.exists(name) {
			t.Fatalf("exchange %s: got %v, but its existence should be %v", name, err, m.exists(name))
		}
	}
}
