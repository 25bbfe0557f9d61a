package bench

import "context"

// A driver speaks one protocol. The rest of the package knows none.
type driver interface {
	// String describes the protocol's share of the scenario.
	String() string
	// setup creates the queues and returns how many deliveries they already hold.
	setup(context.Context) (backlog int64, err error)
	// remove deletes whatever setup created, even if setup failed halfway.
	remove(context.Context) error

	connectProducer(ctx context.Context, id int, l *ledger) (producer, error)
	connectConsumer(ctx context.Context, id int, l *ledger) (consumer, error)
}

// A client is a connection that reports what it sees to a ledger.
type client interface {
	// close says goodbye if it can. The figures are in by then, so it cannot fail.
	close()
}

type producer interface {
	client
	// publish returns when the pacer is spent and all is confirmed, or ctx ends.
	publish(ctx context.Context, pace *pacer) error
}

type consumer interface {
	client
	// consume returns when ctx ends.
	consume(ctx context.Context) error
}
