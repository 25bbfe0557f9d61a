package delivery

import (
	"slices"
	"sync"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/ferrymq/ferry/internal/journal"
	"github.com/ferrymq/ferry/internal/record"
)

const (
	// recentBytes bounds the buffers that a Cache keeps from being reused.
	recentBytes = 8 << 20
	// minRecent is the smallest batch worth keeping: a smaller one is as quickly read back.
	minRecent = 32 << 10
)

// Cache lets a node's readers share large batches. The zero Cache is ready for use.
type Cache struct {
	mu sync.Mutex
	// Batches that have just been stored stay in the buffers that they were built
	// in, so a consumer that keeps up costs no read from the journal.
	recent     []recentBatch // oldest first
	recentSize int
	// A huge batch is in memory once, however many consumers are sending it.
	huge map[journal.Extent]*hugeBatch
}

// A lease keeps a batch's bytes valid until it is released.
type lease interface{ Release() }

type recentBatch struct {
	at      journal.Extent
	batch   record.Batch
	owner   *Publication
	readers int // still expected
}

func (c *Cache) keep(b recentBatch) {
	if b.readers == 0 || len(b.batch) < minRecent || cap(b.owner.Buf) > recentBytes/4 {
		return
	}
	b.owner.users.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent, c.recentSize = append(c.recent, b), c.recentSize+cap(b.owner.Buf)
	for c.recentSize > recentBytes {
		c.evict(0)
	}
}

func (c *Cache) evict(i int) {
	owner := c.recent[i].owner
	c.recent, c.recentSize = slices.Delete(c.recent, i, i+1), c.recentSize-cap(owner.Buf)
	owner.Release()
}

// borrowRecent returns a batch that has just been stored, or nil.
func (c *Cache) borrowRecent(at journal.Extent) (record.Batch, lease) {
	if at.Size < minRecent {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.recent, func(b recentBatch) bool { return b.at == at })
	if i < 0 {
		return nil, nil
	}
	c.recent[i].readers--
	b := c.recent[i]
	b.owner.users.Add(1)
	if b.readers == 0 {
		c.evict(i)
	}
	return b.batch, b.owner
}

type hugeBatch struct {
	cache *Cache
	at    journal.Extent
	users int // guarded by the cache's lock
	load  sync.Once
	data  []byte
	err   error
}

// borrowHuge reads a batch, unless another reader has it. The lease is never nil.
func (c *Cache) borrowHuge(from *journal.Journal, at journal.Extent) (record.Batch, lease, error) {
	c.mu.Lock()
	b := c.huge[at]
	if b == nil {
		if c.huge == nil {
			c.huge = map[journal.Extent]*hugeBatch{}
		}
		b = &hugeBatch{cache: c, at: at}
		c.huge[at] = b
	}
	b.users++
	c.mu.Unlock()
	b.load.Do(func() {
		b.data = pool.Get(int(at.Size))
		if b.err = from.Read(at, b.data); b.err == nil {
			b.err = checkBatch(from, at, b.data)
		}
	})
	return b.data, b, b.err
}

func (b *hugeBatch) Release() {
	b.cache.mu.Lock()
	defer b.cache.mu.Unlock()
	if b.users--; b.users == 0 {
		delete(b.cache.huge, b.at)
		pool.Put(b.data)
	}
}

func checkBatch(from *journal.Journal, at journal.Extent, buf []byte) error {
	if err := record.Check(buf); err != nil {
		return from.Damaged(at, err)
	}
	return nil
}
