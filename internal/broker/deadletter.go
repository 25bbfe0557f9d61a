package broker

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/delivery"
	"github.com/ferrymq/ferry/internal/message"
	"github.com/ferrymq/ferry/internal/partition"
	"github.com/ferrymq/ferry/internal/wake"
)

const (
	// moveBytes is how much the mover has under way before it waits.
	moveBytes = 4 << 20
	// retryDelay is the wait of a dead letter that must be kept and has no route.
	retryDelay = time.Second
	// catchUpLimit is the longest that a client's request waits for dead letters.
	catchUpLimit = 20 * time.Millisecond
	// stopGrace is how long a clean stop waits for dead letters to leave.
	stopGrace = 5 * time.Second
)

// mover turns doomed messages into dead letters. A message is settled in its
// queue by the same change that stores its dead letter, so a crash loses neither.
type mover struct {
	broker *Broker
	wake   wake.Signal
	quit   chan struct{}
	done   chan struct{}

	mu  sync.Mutex
	due map[*delivery.Queue]struct{}
	// Closed when the turn under way, and the one that will take due, have ended. Nil if there is none.
	thisTurn, nextTurn chan struct{}

	// The goroutine's own.
	reader   delivery.Reader
	router   catalog.Router
	batcher  batcher
	keys     [][]byte
	envelope message.Envelope
	warned   map[string]time.Time
}

func newMover(b *Broker) *mover {
	return &mover{
		broker: b, wake: wake.New(), quit: make(chan struct{}), done: make(chan struct{}),
		due: map[*delivery.Queue]struct{}{}, warned: map[string]time.Time{},
	}
}

func (m *mover) schedule(q *delivery.Queue) {
	m.mu.Lock()
	m.due[q] = struct{}{}
	if m.nextTurn == nil {
		m.nextTurn = make(chan struct{})
	}
	m.mu.Unlock()
	m.wake.Notify()
}

func (m *mover) start() {
	go func() {
		defer close(m.done)
		for {
			select {
			case <-m.wake:
				m.turn()
			case <-m.quit:
				for more, deadline := true, time.Now().Add(stopGrace); more && time.Now().Before(deadline); {
					more = m.turn()
				}
				return
			}
		}
	}()
}

func (m *mover) stop() {
	close(m.quit)
	<-m.done
}

// turn moves a share from each queue that has dead letters, and reports whether any had.
func (m *mover) turn() bool {
	m.mu.Lock()
	due := m.due
	m.due, m.thisTurn, m.nextTurn = map[*delivery.Queue]struct{}{}, m.nextTurn, nil
	m.mu.Unlock()
	if len(due) == 0 {
		return false
	}
	defer m.endTurn()
	var moving sync.WaitGroup
	size := 0
	for q := range due {
		if size += m.move(q, &moving); size >= moveBytes {
			moving.Wait()
			size = 0
		}
	}
	moving.Wait()
	m.reader.Idle()
	return true
}

func (m *mover) endTurn() {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.thisTurn)
	m.thisTurn = nil
}

// catchUp gives dead letters that are on their way a moment to arrive, and reports
// whether there were any.
func (m *mover) catchUp() bool {
	m.mu.Lock()
	turn := cmp.Or(m.nextTurn, m.thisTurn)
	m.mu.Unlock()
	if turn == nil {
		return false
	}
	select {
	case <-turn:
	case <-time.After(catchUpLimit):
	}
	return true
}

func (m *mover) move(state *delivery.Queue, moving *sync.WaitGroup) (size int) {
	doomed, more := state.TakeDoomed()
	var waiters []func(delivery.Result)
	c, home := change{}, state.Shard()
	var source *queue
	if declared := m.broker.catalog.QueueByID(state.ID); declared != nil {
		source = attached(declared)
		m.batcher.forced = source.KeepsDeadLetters
	}
	for i, d := range doomed {
		if d.Then != nil {
			waiters = append(waiters, d.Then)
			continue
		} else if source == nil {
			continue // its queue has gone, and takes it along
		}
		moved, err := m.gather(source, d)
		if moved > d.Start {
			c.on(home).Settle(state, d.Prefix(moved-d.Start))
		}
		if errors.Is(err, errNoRoute) {
			doomed[i].Span = d.From(moved)
			if state.PutBack(doomed[i:]) {
				more = false
				m.broker.node.Clock.AfterFunc(retryDelay, func() { m.schedule(state) })
				break
			}
		} else if err != nil && !errors.Is(err, delivery.ErrClosed) {
			m.broker.log.Error("cannot read a dead message; it stays in its queue", "queue", source.Name, "vhost", source.Namespace, "error", err)
		}
	}
	size = m.batcher.size
	if more {
		m.schedule(state)
	}
	m.broker.addBatches(c, &m.batcher)
	moving.Add(1)
	m.broker.commit(c, func(result delivery.Result) {
		for _, waiter := range waiters {
			waiter(delivery.Result{Err: result.Err})
		}
		moving.Done()
	})
	return size
}

var errNoRoute = errors.New("no queue takes the dead letter")

// gather adds the dead letters of a span to the batcher. It returns the position
// up to which it has dealt with them.
func (m *mover) gather(source *queue, d delivery.Doomed) (position uint64, err error) {
	if err := m.reader.Open(&d.Span); err != nil {
		return d.Start, err
	}
	death := message.Death{Queue: source.Name, Reason: string(d.Cause), Time: m.broker.node.Clock.Wall().Unix()}
	var dead message.Message
	for position = d.Start; position < d.End && err == nil; {
		if err = m.reader.Next(&dead); err == nil {
			err = m.forward(source, &dead, death)
		}
		if err == nil {
			position++
		}
	}
	return position, err
}

func (m *mover) forward(source *queue, dead *message.Message, death message.Death) error {
	var props message.Properties
	if err := props.Parse(dead.Envelope.Properties()); err != nil {
		return err
	}
	if !dead.Died && props.Has(message.Headers) {
		props.ForgetDeaths()
	}
	props.RecordDeath(dead.Envelope, death)
	if source.deadLetterKey.Present() {
		m.keys = append(m.keys[:0], source.deadLetterKey.Data)
		dead.Blind = nil
	} else {
		m.keys = append(m.keys[:0], dead.Envelope.RoutingKey())
		m.keys = message.AppendKeys(message.AppendKeys(m.keys, props.Headers().Get(message.HeaderCC).Array()), dead.Blind)
	}
	m.router.Route(m.broker.catalog, source.Namespace, source.deadLetterExchange, m.keys, props.Headers())
	routed := len(m.router.Queues)
	targets := slices.DeleteFunc(m.router.Queues, func(q *catalog.Queue) bool { return props.WouldCycle(q.Name) })
	switch {
	case routed == 0 && source.KeepsDeadLetters:
		m.warn("dead letters have no route and are being kept", source)
		return errNoRoute
	case routed == 0:
		m.warn("dead letters have no route and are being dropped", source)
	case len(targets) < routed:
		m.warn("dead letters are being dropped to break a cycle with no rejection in it", source)
	}
	m.envelope = props.AppendTo(message.AppendAddress(m.envelope[:0], source.deadLetterExchange, m.keys[0]))
	dead.Envelope, dead.Died = m.envelope, true
	m.batcher.aim(targets, props.Priority(), partition.NoTTL)
	m.batcher.add(dead, 0)
	return nil
}

// warn logs each kind of trouble at most once a minute.
func (m *mover) warn(what string, source *queue) {
	if now := time.Now(); now.Sub(m.warned[what]) > time.Minute {
		m.warned[what] = now
		m.broker.log.Warn(what, "queue", source.Name, "vhost", source.Namespace, "exchange", string(source.deadLetterExchange))
	}
}
