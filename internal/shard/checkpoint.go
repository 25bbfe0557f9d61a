package shard

import (
	"errors"
	"time"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/journal"
	"github.com/ferrymq/ferry/internal/state"
)

// checkpointCommands bounds, with the segment size, the replay after a crash.
const checkpointCommands = 100_000

// maxPending is how many writes a shard may keep in memory before it saves.
const maxPending = 4096

func (s *Shard) saveIfLarge() error {
	if s.Space.Pending() <= maxPending {
		return nil
	}
	return s.save()
}

// save commits the machine's state together with the index that it reflects.
func (s *Shard) save() error {
	s.Lock()
	defer s.Unlock()
	return s.saveLocked()
}

func (s *Shard) saveLocked() error {
	if !s.unsaved {
		return nil
	}
	s.unsaved = false
	s.machine.Save()
	if s.log != nil {
		s.log.Synced = max(s.log.Synced, s.node.journal.Synced()) // during replay, the journal does not know yet
		s.Space.Set(state.Progress, nil, codec.Marshal(s.log.progress))
	}
	return s.Space.Commit()
}

// saveAll saves every shard, on the loop. Once that is flushed, replay starts at
// the returned position, and only the returned segments hold live payloads.
func (n *Node) saveAll() (journal.Position, map[uint64]state.Use, error) {
	if err := n.journal.Sync(); err != nil {
		return journal.Position{}, nil, err
	}
	replay := n.journal.End()
	for _, s := range n.shards {
		if err := s.save(); err != nil {
			return replay, nil, err
		}
		if s.log != nil && len(s.log.entries) > 0 && s.log.entries[0].frame.Frame < replay.Frame {
			replay = s.log.entries[0].frame
		}
	}
	n.own.Set(state.Progress, nil, codec.Marshal(checkpoint{n.opts.DataShards, replay, n.Clock.Read()}))
	return replay, n.usage(), n.own.Commit()
}

func (n *Node) usage() map[uint64]state.Use {
	totals := map[uint64]state.Use{}
	for _, s := range n.shards {
		s.Space.AddUsage(totals)
	}
	return totals
}

var errFlushSlow = errors.New("the state database has not finished flushing")

// flush makes the saved state durable, unless giveUp comes first.
func (n *Node) flush(giveUp <-chan time.Time) error {
	if earlier := n.store.LastFlush(); earlier != nil {
		if err := n.awaitFlush(earlier, giveUp); err != nil {
			return err
		}
	}
	flushed, err := n.store.Flush()
	if err != nil {
		return err
	}
	return n.awaitFlush(flushed, giveUp)
}

func (n *Node) awaitFlush(flushed <-chan struct{}, giveUp <-chan time.Time) error {
	select {
	case <-flushed:
		return n.Err()
	case <-n.failed:
		return n.Err()
	case <-giveUp:
		return errFlushSlow
	}
}
