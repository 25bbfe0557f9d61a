package shard

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/ferrymq/ferry/internal/datadir"
	"github.com/ferrymq/ferry/internal/fault"
)

const (
	// bulkSync is the size from which a sync runs in the background, while the loop
	// writes the next rounds. A smaller one is over sooner than it could be handed off.
	bulkSync = 256 << 10
)

// awaited is what Raft wants to be told once a frame is durable.
type awaited struct {
	frame     uint64
	shard     *Shard
	responses []*raftpb.Message
}

func (n *Node) loop() {
	err := n.serve()
	if err == nil {
		err = fault.ErrStopped
	} else {
		n.Fail(err)
	}
	n.refuse(err)
}

func (n *Node) serve() (err error) {
	for err == nil {
		select {
		case <-n.wake:
			err = n.round()
		case result := <-n.journal.SyncDone():
			err = n.journal.FinishSync(result)
		case task := <-n.tasks:
			task()
		case <-n.failed:
			return n.Err()
		case <-n.closing:
			return n.finishUp()
		}
		if err == nil {
			err = n.commit()
		}
	}
	return err
}

// finishUp commits everything submitted, and whatever that sets off.
func (n *Node) finishUp() error {
	for more := true; more; more = len(n.work) > 0 || len(n.wake) > 0 {
		select {
		case <-n.wake:
		default:
		}
		if err := n.round(); datadir.IsFull(err) {
			return nil
		} else if err := cmp.Or(err, n.journal.Sync()); err != nil {
			return err
		}
		if err := n.commit(); err != nil {
			return err
		}
	}
	return nil
}

// commit gets written rounds synced, and applies those that are.
func (n *Node) commit() error {
	if err := n.sync(); err != nil {
		return err
	}
	done := 0
	for ; done < len(n.awaiting) && n.awaiting[done].frame <= n.journal.Synced(); done++ {
		if err := n.awaiting[done].shard.durable(n.awaiting[done].responses); err != nil {
			return err
		}
	}
	n.awaiting = slices.Delete(n.awaiting, 0, done)
	if n.appended >= n.opts.SegmentSize || n.commands >= checkpointCommands {
		n.appended, n.commands = 0, 0
		n.checkpointDue.Store(true)
		n.chores.Notify()
	}
	return nil
}

func (n *Node) sync() error {
	unsynced := func(a awaited) bool { return a.frame > n.journal.Synced() }
	if n.journal.Syncing() || !slices.ContainsFunc(n.awaiting, unsynced) {
		return nil
	}
	// Nothing that is ready to be applied may wait for a sync that is not its own.
	background := n.unsyncedBytes >= bulkSync || !unsynced(n.awaiting[0])
	n.unsyncedBytes = 0
	if background {
		return n.journal.StartSync()
	}
	return n.journal.Sync()
}

// follow does what a Ready asks, given the frame that holds its writes.
func (s *Shard) follow(ready raft.Ready, frame uint64) error {
	if !ready.MustSync {
		frame = 0 // it still waits its turn behind earlier writes
	}
	for _, m := range ready.Messages {
		if m.GetType() == raftpb.MsgStorageAppend && len(m.Responses) > 0 {
			s.node.awaiting = append(s.node.awaiting, awaited{frame, s, m.Responses})
		} else if m.GetType() == raftpb.MsgStorageApply {
			if err := s.applyThrough(m.Entries[len(m.Entries)-1].GetIndex()); err != nil {
				return err
			}
			if err := s.log.step(m.Responses); err != nil {
				return err
			}
		}
	}
	return nil
}

// durable tells Raft that writes are on disk, and applies what that commits.
func (s *Shard) durable(responses []*raftpb.Message) error {
	l := s.log
	if err := l.step(responses); err != nil {
		return err
	}
	if !l.leads {
		s.node.wake.Notify() // the election goes on, or proposals have waited for it
	}
	status := l.raft.BasicStatus()
	if status.RaftState != raft.StateLeader || status.GetCommit() <= l.commit {
		return nil
	}
	// Proposals are made only in a round, so this Ready has nothing new to write.
	l.commit, l.leads = status.GetCommit(), true
	return s.follow(l.raft.Ready(), 0)
}

// refuse answers every proposal that will never be applied, now and from now on.
func (n *Node) refuse(err error) {
	var abandoned [][]proposal
	for _, w := range n.work {
		abandoned = append(abandoned, w.proposals)
	}
	n.mu.Lock()
	n.stopped = err
	for _, s := range n.shards {
		abandoned, s.inbox = append(abandoned, s.inbox), nil
		for i := 0; s.log != nil && i < len(s.log.entries); i++ {
			abandoned = append(abandoned, s.log.entries[i].proposals)
		}
	}
	n.mu.Unlock()
	for _, proposals := range abandoned {
		for i, p := range proposals {
			if proposals[i].done = nil; p.done != nil { // a round and its entry share them
				p.done(nil, err)
			}
		}
	}
}

func (n *Node) flushNotes() {
	n.mu.Lock()
	n.notesDue = false
	n.mu.Unlock()
	n.wake.Notify()
}

// onLoop runs f between rounds, and waits for it.
func (n *Node) onLoop(f func() error) error {
	result := make(chan error, 1)
	select {
	case n.tasks <- func() { result <- f() }:
		return <-result
	case <-n.closing:
		return fault.ErrStopped
	case <-n.failed:
		return n.Err()
	}
}
