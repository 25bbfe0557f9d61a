package shard

import (
	"errors"
	"time"

	"github.com/ferrymq/ferry/internal/datadir"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/journal"
	"github.com/ferrymq/ferry/internal/state"
)

// The keeper's patience, in ticks.
const (
	quietTicks      = 2  // without a round, before a checkpoint
	checkpointTicks = 20 // between checkpoints under a steady trickle
	spareTicks      = 4  // without bulk writes, before spare segments are deleted
	rewriteTicks    = 8  // mostly dead, before a segment is rewritten
)

// keeper does the node's housekeeping beside the loop: it takes checkpoints,
// reclaims segments and watches the disk.
type keeper struct {
	*Node
	gauge *datadir.Gauge
	low   bool

	ticks, activeAt, savedAt, bulkAt int
	seenRounds, savedRounds          uint64
	skew                             int64 // of the wall clock, as last saved

	// What the last flushed checkpoint says.
	replay journal.Position
	live   map[uint64]state.Use

	sparseSince map[uint64]int
}

func newKeeper(n *Node) *keeper {
	return &keeper{Node: n, gauge: n.dir.NewGauge(n.opts.DiskFreeLimit, uint64(n.opts.SegmentSize/2))}
}

// begin follows a recovery that succeeded. It stores the clock before anything is
// stamped by it: resumed from an older reading, it could come back years behind
// those stamps.
func (k *keeper) begin() error {
	if err := k.store.Trust(); err != nil {
		return err
	}
	skew := k.wallSkew()
	_, _, err := k.saveAll()
	if err == nil {
		err = k.flush(k.flushDeadline())
	}
	k.skew = skew
	if errors.Is(err, errFlushSlow) {
		return nil // consumers must be let in to free a full disk
	}
	return err
}

func (k *keeper) flushDeadline() <-chan time.Time {
	return time.After(checkpointTicks * max(k.opts.Tick, 50*time.Millisecond))
}

func (k *keeper) run() {
	ticker := time.NewTicker(k.opts.Tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			k.ticks++
		case <-k.chores:
		case <-k.closing:
			return
		case <-k.failed:
			return
		}
		// A full disk or a slow flush is no reason to stop: the next turn tries again.
		err := k.turn()
		if err != nil && !datadir.IsFull(err) && !errors.Is(err, errFlushSlow) && !errors.Is(err, fault.ErrStopped) {
			k.Fail(err)
		}
	}
}

func (k *keeper) turn() error {
	if err := k.checkDisk(); err != nil {
		return err
	}
	if k.wantsCheckpoint() {
		if err := k.checkpoint(); err != nil {
			return err
		}
	}
	if victims := k.victims(); len(victims) > 0 {
		if err := k.rewrite(victims); err != nil {
			return err
		}
		if err := k.checkpoint(); err != nil {
			return err
		}
	}
	if k.low || k.ticks-k.bulkAt > spareTicks {
		return k.journal.DropSpares()
	}
	return nil
}

func (k *keeper) checkDisk() error {
	low, free, err := k.gauge.Check()
	k.freeBytes.Store(free)
	if err != nil || low == k.low {
		return err
	}
	k.low = low
	if low {
		k.Log.Warn("disk space is low: publishers are blocked until some is freed", "directory", k.dir.Path, "free_bytes", free)
	} else {
		k.Log.Info("disk space is back: publishers are unblocked", "directory", k.dir.Path, "free_bytes", free)
	}
	k.host.DiskLow(low)
	return nil
}

func (k *keeper) wantsCheckpoint() bool {
	rounds := k.rounds.Load()
	if rounds != k.seenRounds {
		k.seenRounds, k.activeAt = rounds, k.ticks
	}
	if k.checkpointDue.Swap(false) {
		k.bulkAt = k.ticks
		return true
	}
	// Until a jump of the wall clock is saved, a restart would take it for time spent stopped.
	if jump := k.wallSkew() - k.skew; max(jump, -jump) > time.Second.Milliseconds() {
		return true
	}
	return rounds != k.savedRounds && (k.low || k.ticks-k.activeAt >= quietTicks || k.ticks-k.savedAt >= checkpointTicks)
}

func (k *keeper) wallSkew() int64 {
	now := k.Clock.Read()
	return now.Wall - now.Steady
}

// checkpoint flushes the state, then removes the segments that the flushed state
// does not need. Judging by anything newer would break the replay after a crash.
func (k *keeper) checkpoint() error {
	rounds, skew := k.rounds.Load(), k.wallSkew()
	var replay journal.Position
	var live map[uint64]state.Use
	err := k.onLoop(func() (err error) {
		replay, live, err = k.saveAll()
		return err
	})
	if err == nil {
		err = k.flush(k.flushDeadline())
	}
	if err != nil {
		return err
	}
	k.replay, k.live, k.savedRounds, k.savedAt, k.skew = replay, live, rounds, k.ticks, skew
	for _, id := range k.journal.Segments() {
		if _, needed := live[id]; id < replay.Segment && !needed {
			if err := k.journal.Remove(id); err != nil {
				return err
			}
		}
	}
	return nil
}
