package broker

import (
	"testing"

	"github.com/ferrymq/ferry/internal/fault"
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
