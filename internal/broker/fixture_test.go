package broker

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/message"
)

// failer is what both *testing.T and *rapid.T offer.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

type measuredDisk struct {
	vfs.FS
	free uint64
}

func (d measuredDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free}, nil
}

type quietClient struct{}

func (quietClient) Blocked(string) {}
func (quietClient) Evict(string)   {}

// fixture is a broker on a disk in memory, with one session and one publisher.
// Its tiny segments and quick ticks keep checkpoints and rewrites going.
type fixture struct {
	t    failer
	opts Options
	*Session
	publisher *Publisher
	confirms  chan Confirmation
}

func newFixture(t failer) *fixture {
	f := &fixture{t: t, opts: Options{Storage: Storage{
		Dir: "data", FS: measuredDisk{vfs.NewMem(), 20 << 20}, DataShards: 2, SegmentSize: 16 << 10, Tick: time.Millisecond,
	}}}
	f.start()
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) must(err error) {
	if f.t.Helper(); err != nil {
		f.t.Fatalf("%v", err)
	}
}

func (f *fixture) start() {
	b, err := Open(f.opts)
	f.must(err)
	f.Session, err = b.Connect(context.Background(), b.catalog.User(Guest), catalog.DefaultNamespace, quietClient{})
	f.must(err)
	confirms := make(chan Confirmation, 1024)
	f.confirms, f.publisher = confirms, f.NewPublisher(func(c Confirmation) { confirms <- c })
}

func (f *fixture) stop() {
	f.must(f.Close())
	f.must(f.broker.Close())
}

func (f *fixture) restart() {
	f.stop()
	f.start()
}

func (f *fixture) declare(q Queue) {
	f.t.Helper()
	_, err := f.DeclareQueue(q)
	f.must(err)
}

func (f *fixture) publish(exchange, key string, priority uint8, body string) (routed bool) {
	f.t.Helper()
	var properties message.Properties
	properties.Set(message.Priority, []byte{priority})
	routed, err := f.publisher.Publish(&message.Message{
		Envelope: properties.AppendTo(message.AppendAddress(nil, exchange, key)), Body: []byte(body),
	})
	f.must(err)
	return routed
}

func (f *fixture) flush() Confirmation {
	f.publisher.Flush()
	c := <-f.confirms
	f.must(c.Err)
	return c
}

func (f *fixture) bodies(span Span) (bodies []string) {
	f.t.Helper()
	var r Reader
	var m message.Message
	f.must(r.Open(&span))
	for range span.Len() {
		f.must(r.Next(&m))
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

// drain takes every ready message of a queue.
func (f *fixture) drain(queue string) (bodies []string) {
	f.t.Helper()
	for {
		got, err := f.Get(queue, true)
		if f.must(err); got.Span.Empty() {
			return bodies
		}
		bodies = append(bodies, f.bodies(got.Span)...)
		got.Sent(got.Span)
	}
}
