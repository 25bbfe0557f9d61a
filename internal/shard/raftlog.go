package shard

import (
	"fmt"
	"io"
	"log"
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/ferrymq/ferry/internal/journal"
)

// firstVoter is the Raft id of the node that created a shard.
const firstVoter = 1

// progress is what a shard stores beside its machine's state, in the same commit.
type progress struct {
	Applied, AppliedTerm uint64
	Term, Vote           uint64
	Voters               []uint64
	// Synced is a journal frame that was durable before this state was committed.
	Synced uint64
}

// entry is a Raft entry with its commands. Raft itself is given only the term and
// index: it would copy every payload, and it never looks at one.
type entry struct {
	term, index uint64
	proposals   []proposal
	frame       journal.Position
}

// raftLog is a shard's Raft node and the storage under it. It holds the entries
// that are in the journal and not yet applied.
type raftLog struct {
	progress
	commit  uint64
	entries []entry
	raft    *raft.RawNode
	leads   bool
}

// commandsFollow marks, to Raft, an entry that was proposed rather than made by Raft.
var commandsFollow = []byte{1}

func (l *raftLog) start() (err error) {
	l.raft, err = raft.NewRawNode(&raft.Config{
		ID:                 firstVoter,
		ElectionTick:       10,
		HeartbeatTick:      1,
		Storage:            l,
		Applied:            l.Applied,
		MaxSizePerMsg:      math.MaxUint64,
		MaxInflightMsgs:    64,
		CheckQuorum:        true,
		PreVote:            true,
		AsyncStorageWrites: true,
		Logger:             &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	if err != nil {
		return err
	}
	return l.raft.Campaign()
}

func (l *raftLog) step(messages []*raftpb.Message) error {
	for _, m := range messages {
		if err := l.raft.Step(m); err != nil {
			return err
		}
	}
	return nil
}

// append adds an entry, which supersedes any others from its index on.
func (l *raftLog) append(e entry) error {
	if e.index <= l.Applied {
		return nil // replayed, but the saved state already has it
	}
	at := e.index - l.Applied - 1
	if at > uint64(len(l.entries)) {
		return fmt.Errorf("entry %d follows entry %d", e.index, l.Applied+uint64(len(l.entries)))
	}
	l.entries = append(l.entries[:at], e)
	return nil
}

// applyThrough applies the shard's entries up to a committed index.
func (s *Shard) applyThrough(commit uint64) error {
	l := s.log
	for len(l.entries) > 0 && l.entries[0].index <= commit {
		e := &l.entries[0]
		if err := s.apply(e.proposals); err != nil {
			return fmt.Errorf("shard %d, entry %d: %w", s.ID, e.index, err)
		}
		l.Applied, l.AppliedTerm = e.index, e.term
		l.entries = slices.Delete(l.entries, 0, 1)
	}
	return s.saveIfLarge()
}

// The methods below are raft.Storage.

func (l *raftLog) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	// The commit index is never synced for its own sake, so it may lag.
	hard := &raftpb.HardState{Term: new(l.progress.Term), Vote: new(l.Vote), Commit: new(max(l.commit, l.Applied))}
	return hard, &raftpb.ConfState{Voters: l.Voters}, nil
}

func (l *raftLog) Entries(lo, hi, _ uint64) ([]*raftpb.Entry, error) {
	if lo <= l.Applied {
		return nil, raft.ErrCompacted
	} else if hi > l.Applied+uint64(len(l.entries))+1 {
		return nil, raft.ErrUnavailable
	}
	entries := make([]*raftpb.Entry, 0, hi-lo)
	for _, e := range l.entries[lo-l.Applied-1 : hi-l.Applied-1] {
		entries = append(entries, &raftpb.Entry{Term: new(e.term), Index: new(e.index)})
	}
	return entries, nil
}

func (l *raftLog) Term(i uint64) (uint64, error) {
	switch {
	case i < l.Applied:
		return 0, raft.ErrCompacted
	case i == l.Applied:
		return l.AppliedTerm, nil
	case i > l.Applied+uint64(len(l.entries)):
		return 0, raft.ErrUnavailable
	}
	return l.entries[i-l.Applied-1].term, nil
}

func (l *raftLog) FirstIndex() (uint64, error) { return l.Applied + 1, nil }
func (l *raftLog) LastIndex() (uint64, error)  { return l.Applied + uint64(len(l.entries)), nil }

// Snapshot is asked for only on behalf of a follower, and a sole voter has none.
func (l *raftLog) Snapshot() (*raftpb.Snapshot, error) {
	return nil, raft.ErrSnapshotTemporarilyUnavailable
}
