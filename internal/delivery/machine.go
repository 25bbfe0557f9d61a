// Package delivery is the state machine of a data shard: queues, and the outbox
// that carries commands to other shards.
//
// Its state has two layers. The replicated one, changed only by Apply, knows which
// messages are open: stored and not yet settled. The leader's layer knows where
// each open message is: ready, held by exactly one consumer, or doomed. It is
// rebuilt from the replicated one, with every open message ready, so it may be
// lost at any moment at the price of a redelivery. What the leader decides, such
// as an acknowledgement or an expiry, takes effect for good only as a command.
//
// A message is known by its position: a lane, one per priority, in the top byte,
// and an offset below it. Lower positions are delivered first, which puts
// priorities, requeued messages and plain order under one rule.
//
// Exported methods take the shard's lock themselves.
package delivery

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/shard"
	"github.com/ferrymq/ferry/internal/state"
)

// Host does for a machine what needs the catalog or another shard. It is called
// with the shard locked, so it must not block or call back.
type Host interface {
	// Doomed says that a queue has dead letters to collect with TakeDoomed.
	Doomed(*Queue)
	// Abandoned says that a queue has closed for want of use and should be deleted.
	Abandoned(*Queue)
	// Neighbour returns another shard's machine.
	Neighbour(shard.ID) *Machine
}

// Machine is one shard's queues.
type Machine struct {
	shard   *shard.Shard
	host    Host
	cache   *Cache
	queues  map[uint64]*Queue
	mail    map[shard.ID]*mailbox
	unsaved []*Queue
	leading bool
	paused  bool
	scratch []byte
}

// Load reads a shard's machine from its stored state. A node's machines share one Cache.
func Load(s *shard.Shard, host Host, cache *Cache) (*Machine, error) {
	m := &Machine{shard: s, host: host, cache: cache, queues: map[uint64]*Queue{}, mail: map[shard.ID]*mailbox{}}
	err := s.Space.Scan(state.Queues, nil, nil, func(key, value []byte) error {
		q := &Queue{machine: m, ID: state.KeyID(key, 0)}
		m.queues[q.ID] = q
		return q.decode(value)
	})
	if err != nil {
		return nil, err
	}
	return m, m.loadMail()
}

// Shard returns the shard that the machine runs on.
func (m *Machine) Shard() *shard.Shard { return m.shard }

// Lead builds the leader's layer and resumes what the outbox had under way.
func (m *Machine) Lead() error {
	m.shard.Lock()
	defer m.shard.Unlock()
	m.leading = true
	for _, q := range m.queues {
		q.lead()
	}
	return m.resendMail()
}

// Pause ends deliveries, because the node is about to send its consumers away.
// That is no fault of their messages or queues: it counts towards no delivery
// limit, and deletes no auto-delete queue.
func (m *Machine) Pause() {
	m.shard.Lock()
	defer m.shard.Unlock()
	m.paused = true
}

// Resign prepares for a clean stop, after the last consumer has gone.
func (m *Machine) Resign() {
	m.shard.Lock()
	defer m.shard.Unlock()
	m.leading = false
	for _, q := range m.queues {
		q.stopTimer()
		q.retractMarks()
	}
}

// Queue returns a queue, or nil.
func (m *Machine) Queue(id uint64) *Queue {
	m.shard.Lock()
	defer m.shard.Unlock()
	return m.queues[id]
}

// QueueIDs lists the queues.
func (m *Machine) QueueIDs() []uint64 {
	m.shard.Lock()
	defer m.shard.Unlock()
	return slices.Collect(maps.Keys(m.queues))
}

// Apply implements shard.Machine. Its result is an *Outcome, or nil if the
// command is complete and nothing was refused.
func (m *Machine) Apply(c shard.Command) (any, error) {
	outcome, err := m.apply(c, nil)
	if outcome == nil {
		return nil, err
	}
	return outcome, err
}

func (m *Machine) apply(c shard.Command, outcome *Outcome) (*Outcome, error) {
	r := reader{codec.Reader{Rest: c.Data}, c}
	switch op := r.Uint(); op {
	case opPublish:
		return m.applyPublish(&r, outcome)
	case opCreate:
		r.Err = m.applyCreate(r.Uint(), r.Rest)
	case opDrop:
		m.applyDrop(m.queues[r.Uint()])
	case opSettle:
		if q, span := m.queues[r.Uint()], r.span(); q != nil {
			q.applySettle(span)
		}
	case opReturned:
		if q, span, times := m.queues[r.Uint()], r.span(), r.Uint(); q != nil {
			q.applyReturned(span, uint32(times))
		}
	case opMark:
		if q, mark := m.queues[r.Uint()], r.Uint(); q != nil {
			q.lane(mark).mark = mark
			q.touch()
		}
	case opGroup:
		for r.More() {
			var err error
			if outcome, err = m.apply(r.nested(), outcome); err != nil {
				return nil, err
			}
		}
	case opSend:
		return m.applySend(shard.ID(r.Uint()), r.nested(), outcome), r.Err
	case opReceive:
		return m.applyReceive(shard.ID(r.Uint()), r.Uint(), r.nested(), outcome)
	case opReceipt:
		m.applyReceipt(shard.ID(r.Uint()), r.Uint())
	default:
		return nil, fmt.Errorf("unknown command %d", op)
	}
	return outcome, r.Err
}

// Save implements shard.Machine.
func (m *Machine) Save() {
	for _, q := range m.unsaved {
		q.unsaved = false
		if m.queues[q.ID] == q {
			q.save()
		}
	}
	m.unsaved = slices.Delete(m.unsaved, 0, len(m.unsaved))
	m.saveMail()
}

// Moved implements shard.Machine.
func (m *Machine) Moved() {
	for _, q := range m.queues {
		q.forgetWindows()
	}
	for _, box := range m.mail {
		box.outbox.Forget()
	}
}

// note submits a command of varints that nobody waits for.
func (m *Machine) note(fields ...uint64) {
	m.scratch = codec.AppendUints(m.scratch[:0], fields...)
	m.shard.Note(m.scratch)
}

func (m *Machine) now() int64 { return m.shard.Node().Clock.Now() }
