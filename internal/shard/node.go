package shard

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferrymq/ferry/internal/clock"
	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/datadir"
	"github.com/ferrymq/ferry/internal/journal"
	"github.com/ferrymq/ferry/internal/state"
	"github.com/ferrymq/ferry/internal/wake"
)

// Options configures a node. Only Dir is required.
type Options struct {
	Dir   string
	FS    vfs.FS
	Clock clock.Clock
	Log   *slog.Logger
	// DiskFreeLimit is the free space, in bytes, below which the disk counts as low.
	DiskFreeLimit uint64

	// DataShards is how many a new directory gets.
	DataShards int
	// SegmentSize is the size of a journal file, and how much is written between checkpoints.
	SegmentSize int
	// Tick is the pace of housekeeping.
	Tick time.Duration
}

func (o Options) withDefaults() Options {
	o.FS = cmp.Or(o.FS, vfs.Default)
	o.Clock = cmp.Or(o.Clock, clock.System)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.DataShards = cmp.Or(o.DataShards, 16)
	o.SegmentSize = cmp.Or(o.SegmentSize, 32<<20)
	o.Tick = cmp.Or(o.Tick, 250*time.Millisecond)
	return o
}

// Host is the layer above a node.
type Host interface {
	// Machine loads the state machine of a shard from its Space.
	Machine(*Shard) (Machine, error)
	// DiskLow is told whenever the disk becomes low, or stops being so.
	DiskLow(low bool)
}

// checkpoint is the node's own stored progress.
type checkpoint struct {
	DataShards int
	Replay     journal.Position // the saved state has everything before this
	Clock      clock.Reading
}

// Node runs the shards of one process.
type Node struct {
	Clock *clock.Steady
	Log   *slog.Logger

	opts    Options
	host    Host
	dir     *datadir.Dir
	store   *state.Store
	own     *state.Space
	journal *journal.Journal
	shards  []*Shard // Local, then by id

	// The loop's own.
	work               []work
	frame              journal.Frame
	results            []any
	awaiting           []awaited
	unsyncedBytes      int
	appended, commands int // since the last checkpoint was asked for

	rounds        atomic.Uint64
	freeBytes     atomic.Uint64
	checkpointDue atomic.Bool
	stopping      atomic.Bool
	wake, chores  wake.Signal
	tasks         chan func()
	closing       chan struct{}
	running       sync.WaitGroup

	failOnce sync.Once
	failed   chan struct{}
	failure  error

	mu       sync.Mutex
	notesDue bool
	stopped  error // once set, proposals get it
}

// Open recovers a node from its directory. When it returns, every shard has
// applied all that was ever acknowledged, and this node leads it.
func Open(opts Options, host Host) (*Node, error) {
	opts = opts.withDefaults()
	dir, err := datadir.Open(opts.FS, opts.Dir)
	if err != nil {
		return nil, err
	}
	n := &Node{
		Log: opts.Log, opts: opts, host: host, dir: dir,
		wake: wake.New(), chores: wake.New(), tasks: make(chan func()),
		closing: make(chan struct{}), failed: make(chan struct{}),
	}
	keeper := newKeeper(n)
	// This comes first because, on a full disk, it frees the room that recovery needs.
	if err = keeper.checkDisk(); err == nil {
		err = n.recover()
	}
	if err == nil {
		err = keeper.begin()
	}
	if err != nil {
		return nil, errors.Join(err, n.release())
	}
	n.running.Go(n.loop)
	n.running.Go(keeper.run)
	for _, s := range n.shards[1:] {
		s.Propose(Command{}, nil) // answered once the shard has a leader
	}
	if err := n.Drain(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) recover() (err error) {
	if n.store, err = state.Open(n.dir, n.Log, n.Fail); err != nil {
		return err
	}
	if n.own, err = n.store.Space(nodeKeys); err != nil {
		return err
	}
	last := checkpoint{DataShards: n.opts.DataShards, Replay: journal.Beginning}
	if err := load(n.own, &last); err != nil {
		return err
	}
	n.opts.DataShards, n.Clock = last.DataShards, clock.Resume(n.opts.Clock, last.Clock)
	if err := n.store.Erase(uint16(Local)); err != nil {
		return err
	}
	if _, err := n.openShard(Local); err != nil {
		return err
	}
	var durable uint64
	for id := range ID(last.DataShards + 1) {
		s, err := n.openShard(id)
		if err != nil {
			return fmt.Errorf("load shard %d: %w", id, err)
		}
		durable = max(durable, s.log.Synced)
	}
	n.journal, err = journal.Open(journal.Options{
		FS: n.dir.FS, Dir: n.dir.Join(datadir.JournalDir), SegmentSize: n.opts.SegmentSize, Log: n.Log,
	})
	if err != nil {
		return err
	}
	if err := n.checkSegments(); err != nil {
		return err
	}
	if err := n.journal.Recover(last.Replay, durable, n.replay); err != nil {
		return err
	}
	for _, s := range n.shards[1:] {
		if err := s.log.start(); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) openShard(id ID) (s *Shard, err error) {
	s = &Shard{ID: id, node: n}
	if s.Space, err = n.store.Space(uint16(id)); err != nil {
		return nil, err
	}
	if id != Local {
		s.log = &raftLog{progress: progress{Voters: []uint64{firstVoter}}}
		if err := load(s.Space, &s.log.progress); err != nil {
			return nil, err
		}
		s.log.commit = s.log.Applied
	}
	n.shards = append(n.shards, s)
	s.machine, err = n.host.Machine(s)
	return s, err
}

// checkSegments refuses a journal that lacks a file which the state points into.
func (n *Node) checkSegments() error {
	present := n.journal.Segments()
	for id := range n.usage() {
		if _, found := slices.BinarySearch(present, id); !found {
			return n.journal.Damaged(journal.Extent{Segment: id}, errors.New("the file is missing"))
		}
	}
	return nil
}

func load(space *state.Space, into any) error {
	value, err := space.Get(state.Progress, nil)
	if value == nil {
		return err
	}
	return codec.Unmarshal(value, into)
}

// Shard returns a shard, or nil if there is no such.
func (n *Node) Shard(id ID) *Shard {
	if id == Local {
		return n.shards[0]
	} else if int(id)+1 < len(n.shards) {
		return n.shards[id+1]
	}
	return nil
}

// DataShards returns how many data shards there are. Their ids start at 1.
func (n *Node) DataShards() int { return n.opts.DataShards }

// HasRoomFor reports whether that many bytes would leave the disk, as last
// measured, able to take acknowledgements. A write that did not would stall the loop.
func (n *Node) HasRoomFor(size int) bool {
	return uint64(size+2*n.opts.SegmentSize) <= n.freeBytes.Load()
}

// Journal returns the journal, for reading.
func (n *Node) Journal() *journal.Journal { return n.journal }

// Drain waits until every shard has applied what was submitted so far.
func (n *Node) Drain() error {
	for _, s := range n.shards {
		if _, err := s.Drain(); err != nil {
			return err
		}
	}
	return nil
}

// Fail stops the node for good: nothing more is applied or acknowledged.
func (n *Node) Fail(err error) {
	n.failOnce.Do(func() {
		n.failure = err
		close(n.failed)
	})
}

// Failed is closed when the node has failed.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Err returns why the node failed, or nil.
func (n *Node) Err() error {
	select {
	case <-n.failed:
		return n.failure
	default:
		return nil
	}
}

// BeginStop limits how much longer the node waits for room on a full disk.
func (n *Node) BeginStop() { n.stopping.Store(true) }

// Close commits what is waiting, saves the state and releases the directory. A
// failed node saves nothing, and returns its failure.
func (n *Node) Close() error {
	close(n.closing)
	n.running.Wait()
	if n.Err() == nil {
		if _, _, err := n.saveAll(); err != nil {
			n.Fail(err)
		} else if err := n.flush(time.After(closeTimeout)); err != nil {
			n.Log.Warn("the state was not flushed, so the next start replays more of the journal", "error", err)
		}
	}
	if err := n.Err(); err != nil {
		// Pebble may be stuck where it failed; the exit of the process frees it.
		return errors.Join(err, n.journal.Close(), n.dir.Close())
	}
	return n.release()
}

const closeTimeout = 10 * time.Second

func (n *Node) release() (err error) {
	if n.journal != nil {
		err = n.journal.Close()
	}
	if n.store != nil {
		err = errors.Join(err, n.store.Close())
	}
	return errors.Join(err, n.dir.Close())
}
