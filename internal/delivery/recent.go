package delivery

import (
	"slices"
	"sync"

	"github.com/ferrymq/ferry/internal/journal"
	"github.com/ferrymq/ferry/internal/record"
)

const (
	// recentBytes bounds the buffers that Recent keeps from being reused.
	recentBytes = 8 << 20
	// minRecent is the smallest batch worth keeping: a smaller one is as quickly read back.
	minRecent = 32 << 10
)

// Recent keeps large batches that have just been stored, in the buffers that they
// were built in, until their consumers have read them. A consumer that keeps up
// then costs no read from the journal. The zero Recent is ready for use.
type Recent struct {
	mu      sync.Mutex
	batches []recentBatch // oldest first
	size    int
}

type recentBatch struct {
	at      journal.Extent
	batch   record.Batch
	owner   *Publication
	readers int // still expected
}

func (r *Recent) keep(b recentBatch) {
	if b.readers == 0 || len(b.batch) < minRecent || cap(b.owner.Buf) > recentBytes/4 {
		return
	}
	b.owner.users.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches, r.size = append(r.batches, b), r.size+cap(b.owner.Buf)
	for r.size > recentBytes {
		r.evict(0)
	}
}

func (r *Recent) evict(i int) {
	owner := r.batches[i].owner
	r.batches, r.size = slices.Delete(r.batches, i, i+1), r.size-cap(owner.Buf)
	owner.Release()
}

// borrow returns a batch with the publication to release afterwards, or nil.
func (r *Recent) borrow(at journal.Extent) (record.Batch, *Publication) {
	if at.Size < minRecent {
		return nil, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.batches, func(b recentBatch) bool { return b.at == at })
	if i < 0 {
		return nil, nil
	}
	r.batches[i].readers--
	b := r.batches[i]
	if b.owner.users.Add(1); b.readers == 0 {
		r.evict(i)
	}
	return b.batch, b.owner
}
