package broker

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/message"
)

func TestMessageLargerThanTheFreeSpaceIsRefused(t *testing.T) {
	f := newFixture(t)
	f.declare(Queue{Name: "q", Durable: true})
	f.publish("", "q", 0, "before")
	huge := message.Message{Envelope: append(message.AppendAddress(nil, "", "q"), 0, 0), Body: make([]byte, 21<<20)}
	if _, err := f.publisher.Publish(&huge); fault.KindOf(err) != fault.Precondition {
		t.Fatalf("got %v, want a refusal", err)
	}
	f.flush()
	if got := f.drain("q"); len(got) != 1 || got[0] != "before" {
		t.Fatalf("the queue has %.10q", got)
	}
}

func TestGeneratedAdministratorTakesOverNoAccount(t *testing.T) {
	f := newFixture(t)
	admin, err := f.broker.Admin(f.broker.catalog.User(Guest))
	f.must(err)
	_, err = admin.PutUser(defaultAdmin, nil, nil)
	f.must(err)

	var name, secret string
	f.opts.Access = Access{Exposed: true, Generated: func(n, s string) { name, secret = n, s }}
	f.restart()
	generated, err := f.broker.Login(name, secret)
	if f.must(err); !generated.IsAdministrator() || f.broker.catalog.User(defaultAdmin).IsAdministrator() {
		t.Fatalf("made %+v, and %s is now %+v", generated, defaultAdmin, f.broker.catalog.User(defaultAdmin))
	}
}

func TestKeptDeadLettersWaitForARouteAndFillTheirQueue(t *testing.T) {
	f := newFixture(t)
	f.declare(Queue{Name: "q", Durable: true, Arguments: field.Table{}.
		Append(argDeadLetterExchange, field.String("")).Append(argDeadLetterKey, field.String("dead")).
		Append(argDeadLetterStrategy, field.String("at-least-once")).Append(argOverflow, field.String("reject-publish")).
		Append(argMessageTTL, field.Int(0)).Append(argMaxLength, field.Int(3))})
	var accepted []string
	for i := 0; i < 1000 && len(accepted) == i; i++ {
		f.publish("", "q", 0, strconv.Itoa(i))
		if c := f.flush(); c.Refused.Len() == 0 {
			accepted = append(accepted, strconv.Itoa(i))
		}
	}
	if len(accepted) == 1000 {
		t.Fatal("dead letters with no route never filled the queue")
	}
	f.declare(Queue{Name: "dead", Durable: true, Arguments: field.Table{}.
		Append(argMaxLength, field.Int(1)).Append(argOverflow, field.String("reject-publish"))})
	f.must(attached(f.broker.catalog.Queue("/", "q")).state.AwaitDoomed())
	if got := f.drain("dead"); !slices.Equal(got, accepted) {
		t.Fatalf("dead letters are %q, want %q", got, accepted)
	}
}

func TestReadersShareAHugeMessage(t *testing.T) {
	f := newFixture(t)
	f.opts.Storage.Tick, f.opts.Storage.SegmentSize = time.Hour, 4<<20 // or a rewrite could move it between the reads
	f.restart()
	var bodies [][]byte
	names := []string{"a", "on the other shard", "b"}
	for _, name := range names {
		f.declare(Queue{Name: name, Durable: true})
		f.must(f.Bind(Binding{Source: "amq.fanout", Destination: name}))
	}
	f.publish("amq.fanout", "", 0, strings.Repeat("x", 3<<20))
	f.flush()
	for _, name := range []string{"a", "b"} {
		got, err := f.Get(name, false)
		f.must(err)
		var r Reader
		var m message.Message
		f.must(r.Open(&got.Span))
		f.must(r.Next(&m))
		bodies = append(bodies, m.Body)
	}
	if len(bodies[0]) != 3<<20 || &bodies[0][0] != &bodies[1][0] {
		t.Fatal("each reader has a copy of its own")
	}
}

func TestStoppingCostsNoDeliveryAndNoQueue(t *testing.T) {
	f := newFixture(t)
	f.declare(Queue{Name: "q", Durable: true, AutoDelete: true, Arguments: field.Table{}.Append(argDeliveryLimit, field.Int(0))})
	f.publish("", "q", 0, "m")
	f.flush()
	var first, second spanList
	var consumers []*Consumer
	for _, sink := range []*spanList{&first, &second} {
		c, err := f.Consume("q", sink, ConsumerOptions{}, nil)
		f.must(err)
		c.Resume()
		consumers = append(consumers, c)
	}
	f.broker.BeginStop()
	f.must(f.Release(consumers[:1]))
	f.must(f.Release(consumers[1:]))
	f.restart()
	if got := f.drain("q"); len(first) != 1 || len(second) != 0 || len(got) != 1 {
		t.Fatalf("the consumers got %d and %d spans, and %q was left", len(first), len(second), got)
	}
}
