package compat

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// patience bounds the wait for something that must happen.
	patience = 10 * time.Second
	// quiet is how long to watch for something that must not.
	quiet = 150 * time.Millisecond
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// equal also tells apart the integer widths inside tables.
func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func hasPrefix(t *testing.T, what, got, prefix string) {
	t.Helper()
	if !strings.HasPrefix(got, prefix) {
		t.Fatalf("%s: got %q, want the prefix %q", what, got, prefix)
	}
}

// eventually polls until get returns want.
func eventually[T comparable](t *testing.T, what string, want T, get func() T) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for got := get(); got != want; got = get() {
		if time.Now().After(deadline) {
			t.Fatalf("%s: got %v, want %v", what, got, want)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) (v T) {
	t.Helper()
	select {
	case got, ok := <-from:
		if !ok {
			t.Fatalf("closed while waiting for %s", what)
		}
		return got
	case <-time.After(patience):
		t.Fatalf("timed out waiting for %s", what)
		return v
	}
}

func receiveNothing[T any](t *testing.T, what string, from <-chan T) {
	t.Helper()
	select {
	case got, ok := <-from:
		t.Fatalf("unexpected %s (still open: %t): %+v", what, ok, got)
	case <-time.After(quiet):
	}
}

// run starts a parallel subtest.
func run(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// A refusal is the close method with which the broker answers a bad request.
type refusal struct {
	Closes string // "channel" or "connection"
	Code   int
	Text   string
}

var (
	accessRefused      = refusals("channel", amqp.AccessRefused, "ACCESS_REFUSED")
	notFound           = refusals("channel", amqp.NotFound, "NOT_FOUND")
	resourceLocked     = refusals("channel", amqp.ResourceLocked, "RESOURCE_LOCKED")
	preconditionFailed = refusals("channel", amqp.PreconditionFailed, "PRECONDITION_FAILED")
	loginRefused       = refusals("connection", amqp.AccessRefused, "ACCESS_REFUSED")
	channelError       = refusals("connection", amqp.ChannelError, "CHANNEL_ERROR")
	unexpectedFrame    = refusals("connection", amqp.UnexpectedFrame, "UNEXPECTED_FRAME")
	notAllowed         = refusals("connection", amqp.NotAllowed, "NOT_ALLOWED")
	notImplemented     = refusals("connection", amqp.NotImplemented, "NOT_IMPLEMENTED")
)

func refusals(closes string, code int, name string) func(format string, args ...any) refusal {
	return func(format string, args ...any) refusal {
		return refusal{closes, code, name + " - " + fmt.Sprintf(format, args...)}
	}
}

func noQueue(name string) refusal    { return notFound("no queue '%s' in vhost '/'", name) }
func noExchange(name string) refusal { return notFound("no exchange '%s' in vhost '/'", name) }

func inequivalent(arg, kind, name, received, current string) refusal {
	return preconditionFailed("inequivalent arg '%s' for %s '%s' in vhost '/': received %s but current is %s",
		arg, kind, name, received, current)
}

// refused checks how the broker answered the request that returned err. A
// request without a reply returns nil, and its refusal arrives later.
func (c *client) refused(err error, want refusal) {
	c.t.Helper()
	closed := receive(c.t, fmt.Sprintf("%q after a call that returned %v", want.Text, err), c.closed)
	got := refusal{"channel", closed.Code, closed.Reason}
	if ch, err := c.conn.Channel(); err != nil {
		got.Closes = "connection"
	} else {
		must(c.t, ch.Close())
	}
	equal(c.t, "refusal", got, want)
}

// errOf drops the result of a call that is expected to fail.
func errOf[T any](_ T, err error) error { return err }
