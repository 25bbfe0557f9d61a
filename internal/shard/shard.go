// Package shard turns commands into state: it orders them through Raft, makes
// them durable in the journal, and applies them to deterministic state machines.
//
// One loop drives all of a node's shards. A round takes whatever is waiting, with
// no timer, and costs one Raft entry per shard, one write and one sync. A command
// is applied only once it is durable, and its proposer hears of it only once it
// is applied. A shard applies one proposer's commands in the order proposed.
//
// A goroutine per shard lost to this: each would sync on its own, and the sync is
// the cost that matters.
package shard

import (
	"sync"

	"github.com/ferrymq/ferry/internal/journal"
	"github.com/ferrymq/ferry/internal/state"
)

// ID identifies a shard.
type ID uint16

const (
	// Catalog is the shard that holds the catalog. Data shards follow it.
	Catalog ID = 0
	// Local is this node's own shard. It skips Raft and the sync, and starts empty.
	Local ID = 0xfffe

	nodeKeys = 0xffff // not a shard: where the node keeps its own progress
)

// Machine is a shard's state machine. Every call is made with the shard locked.
type Machine interface {
	// Apply performs a command. What it does to replicated state may depend on
	// nothing but that state and the command. Its result goes to the proposer.
	Apply(Command) (result any, err error)
	// Save writes to the shard's Space whatever Apply has kept in memory.
	Save()
	// Moved says that pointers have changed, so cached ones are stale.
	Moved()
}

// Command is one change to a shard. Its Data is valid only during Apply.
type Command struct {
	Data []byte
	At   journal.Extent // where Data lies in the journal, once committed
	// Origin is the proposer's own. It is not stored, so only a cache may use it.
	Origin any
}

// Done receives a command's result, or the error that stopped the node. It runs
// with no lock held, on the loop, so it must not block.
type Done func(result any, err error)

type proposal struct {
	Command
	done Done
}

// Shard is one Raft group and its state machine. Its lock guards the machine.
type Shard struct {
	sync.Mutex
	ID    ID
	Space *state.Space

	node    *Node
	machine Machine
	log     *raftLog // nil for the Local shard
	unsaved bool

	// Guarded by node.mu.
	inbox      []proposal
	notes      []byte // backs the commands given to Note
	unfinished int

	spare []proposal // the loop's: an applied entry's slice, for reuse
}

// Node returns the node that the shard runs on.
func (s *Shard) Node() *Node { return s.node }

// Propose submits a command for the next round, and never blocks. The data must
// not change until done, which may be nil, is called.
func (s *Shard) Propose(c Command, done Done) {
	n := s.node
	n.mu.Lock()
	stopped := n.stopped
	if stopped == nil {
		s.inbox = append(s.inbox, proposal{c, done})
		s.unfinished++
	}
	n.mu.Unlock()
	if stopped == nil {
		n.wake.Notify()
	} else if done != nil {
		go done(nil, stopped) // the caller may hold a lock that done needs
	}
}

// Note submits a copy of a command that nobody waits for. It starts no round at
// once, since that sync would delay the publish that is likely to follow.
func (s *Shard) Note(data []byte) {
	n := s.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopped != nil {
		return
	}
	if cap(s.notes)-len(s.notes) < len(data) {
		s.notes = make([]byte, 0, max(len(data), 4<<10))
	}
	s.notes = append(s.notes, data...)
	s.inbox = append(s.inbox, proposal{Command: Command{Data: s.notes[len(s.notes)-len(data):]}})
	s.unfinished++
	if !n.notesDue {
		n.notesDue = true
		n.Clock.AfterFunc(noteDelay, n.flushNotes)
	}
}

// Call proposes a command and waits for its result.
func (s *Shard) Call(data []byte) (result any, err error) {
	applied := make(chan struct{})
	s.Propose(Command{Data: data}, func(r any, e error) {
		result, err = r, e
		close(applied)
	})
	<-applied
	return result, err
}

// Drain waits until everything submitted so far has been applied. It reports
// whether there was anything to wait for.
func (s *Shard) Drain() (waited bool, err error) {
	s.node.mu.Lock()
	waited, err = s.unfinished > 0, s.node.stopped
	s.node.mu.Unlock()
	if waited {
		_, err = s.Call(nil)
	}
	return waited, err
}

// apply runs an entry's commands and answers their proposers.
func (s *Shard) apply(proposals []proposal) error {
	results := s.node.results[:0]
	s.Lock()
	for _, p := range proposals {
		var result any
		if len(p.Data) > 0 {
			var err error
			if result, err = s.machine.Apply(p.Command); err != nil {
				s.Unlock()
				return err
			}
		}
		results = append(results, result)
	}
	s.Unlock()
	s.unsaved = true
	s.node.rounds.Add(1)
	if err := s.node.Err(); err != nil {
		return err // the machine met damaged state, so its results mean nothing
	}
	s.node.mu.Lock()
	s.unfinished = max(0, s.unfinished-len(proposals)) // replayed ones were never counted
	s.node.mu.Unlock()
	for i, p := range proposals {
		if p.done != nil {
			p.done(results[i], nil)
		}
	}
	clear(results)
	clear(proposals)
	s.node.results, s.spare = results, proposals[:0]
	return nil
}
