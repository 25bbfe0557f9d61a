package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/runs"
)

type modelMessage struct {
	number    int
	priority  uint8
	body      string
	delivered bool
	returns   int
}

type heldMessage struct {
	*modelMessage
	by *Consumer
	at runs.Range
}

// queueModel runs a real queue beside the simplest thing that behaves like one.
type queueModel struct {
	*fixture
	maxPriority, maxLength, maxBytes, deliveryLimit int
	overflow                                        string

	published int
	ready     []*modelMessage
	held      []heldMessage
	dead      []string
}

func TestQueueBehavesLikeItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &queueModel{
			fixture:       newFixture(t),
			maxPriority:   rapid.IntRange(0, 2).Draw(t, "priorities"),
			maxLength:     rapid.SampledFrom([]int{1000, 6, 0}).Draw(t, "length"),
			maxBytes:      rapid.SampledFrom([]int{1 << 30, 5000}).Draw(t, "bytes"),
			deliveryLimit: rapid.SampledFrom([]int{1000, 1}).Draw(t, "deliveries"),
			overflow:      rapid.SampledFrom([]string{"drop-head", "reject-publish", "reject-publish-dlx"}).Draw(t, "overflow"),
		}
		m.declare(Queue{Name: "dead", Durable: true})
		m.declare(Queue{Name: "q", Durable: true, Arguments: field.Table{}.
			Append(argMaxPriority, field.Int(int64(m.maxPriority))).
			Append(argMaxLength, field.Int(int64(m.maxLength))).
			Append(argMaxBytes, field.Int(int64(m.maxBytes))).
			Append(argDeliveryLimit, field.Int(int64(m.deliveryLimit))).
			Append(argOverflow, field.String(m.overflow)).
			Append(argDeadLetterExchange, field.String("")).
			Append(argDeadLetterKey, field.String("dead"))})
		t.Repeat(map[string]func(*rapid.T){
			"publish": m.publishSome, "get": m.get, "consume": m.consume, "settle": m.settle,
			"purge": m.purge, "restart": m.restart, "": m.checkCount,
		})
		m.must(attached(m.broker.catalog.Queue("/", "q")).state.AwaitDoomed())
		if got := m.drain("dead"); !slices.Equal(got, m.dead) {
			t.Fatalf("dead letters are %.8q, want %.8q", got, m.dead)
		}
	})
}

func (m *queueModel) isOver() bool {
	size := 0
	for _, msg := range m.ready {
		size += len(msg.body)
	}
	return len(m.ready) > m.maxLength || size > m.maxBytes
}

func (m *queueModel) makeReady(msg *modelMessage) {
	m.ready = append(m.ready, msg)
	slices.SortFunc(m.ready, func(a, b *modelMessage) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.number, b.number))
	})
}

func (m *queueModel) dropHeads() {
	for m.overflow == "drop-head" && m.isOver() {
		m.dead, m.ready = append(m.dead, m.ready[0].body), m.ready[1:]
	}
}

func (m *queueModel) publishSome(t *rapid.T) {
	priority := rapid.Uint8Range(0, 3).Draw(t, "priority")
	var refused []uint64
	for _, size := range rapid.SliceOfN(rapid.IntRange(0, 2000), 1, 8).Draw(t, "sizes") {
		m.published++
		msg := &modelMessage{number: m.published, priority: min(priority, uint8(m.maxPriority))}
		msg.body = fmt.Sprint(msg.number, strings.Repeat(" ", size))
		m.publish("", "q", priority, msg.body)
		if m.makeReady(msg); m.overflow != "drop-head" && m.isOver() {
			m.ready = slices.DeleteFunc(m.ready, func(other *modelMessage) bool { return other == msg })
			refused = append(refused, m.publisher.Published())
			if m.overflow == "reject-publish-dlx" {
				m.dead = append(m.dead, msg.body)
			}
		}
		m.dropHeads()
	}
	got := m.flush().Refused
	if int(got.Len()) != len(refused) || slices.ContainsFunc(refused, func(n uint64) bool { return !got.Overlaps(runs.Of(n, 1)) }) {
		t.Fatalf("refused %v, want %v", slices.Collect(got.All()), refused)
	}
}

func (m *queueModel) receive(t *rapid.T, by *Consumer, span Span) {
	for i, body := range m.bodies(span) {
		if len(m.ready) == 0 {
			t.Fatalf("got %.8q from an empty queue", body)
		}
		want := m.ready[0]
		if body != want.body || want.delivered && !span.Redelivered || int(span.Returns) != want.returns {
			t.Fatalf("got %.8q in %+v, want message %d, delivered %v, returned %d times", body, span, want.number, want.delivered, want.returns)
		}
		want.delivered, m.ready = true, m.ready[1:]
		m.held = append(m.held, heldMessage{want, by, runs.Of(span.Start+uint64(i), 1)})
	}
}

func (m *queueModel) get(t *rapid.T) {
	got, err := m.Get("q", false)
	if m.must(err); !got.Span.Empty() {
		m.receive(t, got.Consumer, got.Span)
	}
}

type spanList []Span

func (s *spanList) Deliver(span Span) { *s = append(*s, span) }
func (s *spanList) Cancelled()        {}

func (m *queueModel) consume(t *rapid.T) {
	var spans spanList
	prefetch := rapid.IntRange(1, 10).Draw(t, "prefetch")
	want := len(m.held) + min(prefetch, len(m.ready))
	c, err := m.Consume("q", &spans, ConsumerOptions{Prefetch: prefetch}, nil)
	m.must(err)
	c.Resume()
	m.must(m.Cancel(c))
	for _, span := range spans {
		m.receive(t, c, span)
	}
	if len(m.held) != want {
		t.Fatalf("%d messages are held, want %d", len(m.held), want)
	}
}

func (m *queueModel) settle(t *rapid.T) {
	if len(m.held) == 0 {
		t.Skip("nothing is held")
	}
	i := rapid.IntRange(0, len(m.held)-1).Draw(t, "which")
	h, verdict := m.held[i], rapid.SampledFrom([]Verdict{Ack, Requeue, Reject}).Draw(t, "verdict")
	m.held = slices.Delete(m.held, i, i+1)
	h.by.Settle(h.at, verdict)
	if verdict == Reject || verdict == Requeue && h.returns >= m.deliveryLimit {
		m.dead = append(m.dead, h.body)
	} else if verdict == Requeue {
		h.returns++
		m.makeReady(h.modelMessage)
		m.dropHeads()
	}
}

func (m *queueModel) purge(t *rapid.T) {
	n, err := m.PurgeQueue("q")
	if m.must(err); n != len(m.ready) {
		t.Fatalf("purged %d messages, want %d", n, len(m.ready))
	}
	m.ready = nil
}

func (m *queueModel) restart(*rapid.T) {
	m.fixture.restart()
	for _, h := range m.held {
		m.makeReady(h.modelMessage)
	}
	m.held = nil
	m.dropHeads()
}

func (m *queueModel) checkCount(t *rapid.T) {
	info, err := m.InspectQueue("q")
	if m.must(err); info.Ready != len(m.ready) {
		t.Fatalf("%d messages are ready, want %d", info.Ready, len(m.ready))
	}
}
