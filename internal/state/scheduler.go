package state

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// scheduler lets Pebble run one compaction at a time, and none during recovery.
// Left alone, Pebble starts one as it opens and waits for it, however long it is.
type scheduler struct {
	free atomic.Bool

	mu sync.Mutex // held while calling db, which Unregister must outlast
	db pebble.DBForCompaction
}

// Done frees the one slot, and offers it to a compaction that waits.
func (s *scheduler) Done() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db != nil {
		if waiting, _ := s.db.GetWaitingCompaction(); waiting && s.db.Schedule(s) {
			return
		}
	}
	s.free.Store(true)
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	return s.free.CompareAndSwap(true, false), s
}

// Register comes before any other call.
func (s *scheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

func (s *scheduler) Unregister() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.db = nil
}

func (*scheduler) UpdateGetAllowedWithoutPermission()                {}
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
