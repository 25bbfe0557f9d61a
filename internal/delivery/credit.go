package delivery

import (
	"slices"
	"sync"
)

// Credit is a limit on unacknowledged messages that consumers share, across
// shards. Those that find it spent get their turn in order. The zero Credit has
// no limit, and neither has a nil one.
type Credit struct {
	mu          sync.Mutex
	limit, used uint64
	starved     []*Consumer
}

// SetLimit changes the limit; zero removes it.
func (s *Credit) SetLimit(n int) {
	s.mu.Lock()
	s.limit = uint64(n)
	s.mu.Unlock()
	s.give(0)
}

func (s *Credit) take(c *Consumer, n uint64) uint64 {
	if s == nil || n == 0 {
		return n
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limit > 0 {
		if n = min(n, s.limit-min(s.limit, s.used)); n == 0 && !slices.Contains(s.starved, c) {
			s.starved = append(s.starved, c)
		}
	}
	s.used += n
	return n
}

func (s *Credit) hasRoom(c *Consumer) bool {
	taken := s.take(c, 1)
	s.refund(taken)
	return taken > 0
}

// refund undoes part of a take, while its dispatch goes on.
func (s *Credit) refund(n uint64) {
	if s != nil && n > 0 {
		s.mu.Lock()
		s.used -= n
		s.mu.Unlock()
	}
}

// give returns credit and resumes the starved. No shard may be locked.
func (s *Credit) give(n uint64) {
	if s == nil {
		return
	}
	s.mu.Lock()
	s.used -= n
	for len(s.starved) > 0 && (s.limit == 0 || s.used < s.limit) {
		c := s.starved[0]
		s.starved = slices.Delete(s.starved, 0, 1)
		s.mu.Unlock()
		c.Resume()
		s.mu.Lock()
	}
	s.mu.Unlock()
}
