package shard

import (
	"fmt"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/ferrymq/ferry/internal/datadir"
	"github.com/ferrymq/ferry/internal/journal"
)

// A frame's body is a sequence of items, all varints and length-prefixed bytes.
const (
	itemEntry     = 1 // shard, term, index, count, then that many commands
	itemHardState = 2 // shard, term, vote, commit
	itemPayload   = 3 // bytes that replay ignores: the Local shard's, or a rewrite's
)

const (
	// noteDelay is the longest that a Note waits for a round.
	noteDelay = 5 * time.Millisecond
	// entryBytes ends an entry, so that one shard's bulk cannot stall the others.
	entryBytes = 4 << 20
)

// work is one shard's part in a round.
type work struct {
	shard     *Shard
	proposals []proposal
	ready     raft.Ready
}

// round writes what is waiting to the journal.
func (n *Node) round() error {
	if err := n.gather(); err != nil || len(n.work) == 0 {
		return err
	}
	n.frame.Reset()
	for i := range n.work {
		n.work[i].encode(&n.frame)
	}
	var at journal.Position
	var body journal.Extent
	if n.frame.Size() > 0 {
		var err error
		if at, body, err = n.appendWhenThereIsRoom(); err != nil {
			return err
		}
		n.frame.Reset() // lets go of large payloads
	}
	for i := range n.work {
		if err := n.work[i].stored(at, body); err != nil {
			return err
		}
	}
	return nil
}

// gather takes each shard's waiting proposals and offers them to Raft as one entry.
func (n *Node) gather() error {
	clear(n.work)
	n.work = n.work[:0]
	n.mu.Lock()
	for _, s := range n.shards {
		if electing := s.log != nil && !s.log.leads; electing && s.log.raft.HasReady() {
			n.work = append(n.work, work{shard: s})
		} else if !electing && len(s.inbox) > 0 {
			n.work = append(n.work, work{shard: s, proposals: s.takeInbox()})
		}
	}
	n.mu.Unlock()
	for i := range n.work {
		w := &n.work[i]
		n.commands += len(w.proposals)
		if w.shard.log == nil {
			continue
		}
		if len(w.proposals) > 0 {
			if err := w.shard.log.raft.Propose(commandsFollow); err != nil {
				return fmt.Errorf("shard %d: %w", w.shard.ID, err)
			}
		}
		w.ready = w.shard.log.raft.Ready()
	}
	return nil
}

func (s *Shard) takeInbox() []proposal {
	count := 0
	for size := 0; count < len(s.inbox) && size < entryBytes; count++ {
		size += len(s.inbox[count].Data)
	}
	taken, rest := s.inbox[:count], s.inbox[count:]
	s.inbox, s.spare = append(s.spare, rest...), nil
	clear(rest)
	if len(rest) > 0 {
		s.node.wake.Notify()
	}
	return taken
}

// encode adds the work to the frame. Each command's extent is relative to the
// frame's body until the frame is stored.
func (w *work) encode(f *journal.Frame) {
	add := func(p *proposal) { p.At = journal.Extent{}.Slice(f.AddBytes(p.Data), len(p.Data)) }
	l, id := w.shard.log, uint64(w.shard.ID)
	if l == nil {
		for i := range w.proposals {
			f.AddUints(itemPayload)
			add(&w.proposals[i])
		}
		return
	}
	for _, e := range w.ready.Entries {
		proposals := w.proposalsOf(e.GetData())
		f.AddUints(itemEntry, id, e.GetTerm(), e.GetIndex(), uint64(len(proposals)))
		for i := range proposals {
			add(&proposals[i])
		}
	}
	if w.ready.MustSync {
		term, vote := w.vote()
		f.AddUints(itemHardState, id, term, vote, l.commit)
	}
}

func (w *work) proposalsOf(raftData []byte) []proposal {
	if len(raftData) == 0 {
		return nil
	}
	return w.proposals
}

func (w *work) vote() (term, vote uint64) {
	if hard := w.ready.HardState; hard != nil {
		return hard.GetTerm(), hard.GetVote()
	}
	return w.shard.log.progress.Term, w.shard.log.Vote
}

// stored records where the frame went. The Local shard has nothing more to wait for.
func (w *work) stored(frame journal.Position, body journal.Extent) error {
	for i := range w.proposals {
		at := &w.proposals[i].At
		*at = body.Slice(int(at.Offset), int(at.Size))
	}
	l := w.shard.log
	if l == nil {
		if err := w.shard.apply(w.proposals); err != nil {
			return err
		}
		return w.shard.saveIfLarge()
	}
	l.progress.Term, l.Vote = w.vote()
	w.shard.unsaved = true
	for _, e := range w.ready.Entries {
		if err := l.append(entry{e.GetTerm(), e.GetIndex(), w.proposalsOf(e.GetData()), frame}); err != nil {
			return err
		}
	}
	return w.shard.follow(w.ready, frame.Frame)
}

// appendWhenThereIsRoom appends the round's frame. On a full disk it keeps
// serving the housekeeper, whose work is what frees space.
func (n *Node) appendWhenThereIsRoom() (journal.Position, journal.Extent, error) {
	const retryDelay, triesWhenStopping = 50 * time.Millisecond, 40
	for triesLeft := triesWhenStopping; ; {
		number := n.journal.End().Frame
		body, err := n.journal.Append(&n.frame)
		if !datadir.IsFull(err) {
			n.appended, n.unsyncedBytes = n.appended+int(body.Size), n.unsyncedBytes+int(body.Size)
			return journal.FrameAt(body, number), body, err
		}
		if n.stopping.Load() {
			if triesLeft--; triesLeft == 0 {
				return journal.Position{}, body, err
			}
		}
		n.chores.Notify()
		select {
		case task := <-n.tasks:
			task()
		case <-time.After(retryDelay):
		case <-n.closing:
			return journal.Position{}, body, err
		case <-n.failed:
			return journal.Position{}, body, n.Err()
		}
	}
}
