package broker

import (
	"slices"
	"sync"
)

// How many bytes of publishes may be on their way to the disk. One shipment may
// exceed either limit if nothing else is under way.
const (
	sessionBudget = 8 << 20
	nodeBudget    = 32 << 20
)

const lowDisk = "low on disk"

// flow slows publishers to the speed of the disk, and holds them back while it is low.
//
// Held publishes wait here, in memory and within the budgets, rather than in the
// socket. The connection can then still acknowledge, and close.
type flow struct {
	mu      sync.Mutex
	used    int
	waiting []*account // for the node's budget
	low     bool
	held    []heldBack
	blocked []*account
}

// account is a session's share of the flow. It is guarded by the flow's lock.
type account struct {
	client     Client
	used, held int
	blocked    bool
	changed    chan struct{}
}

type heldBack struct {
	account *account
	submit  func()
}

func (a *account) wake() { signal(a.changed) }

// await waits, with the lock let go, until the account changes or the session ends.
func (f *flow) await(s *Session) (ended bool) {
	f.mu.Unlock()
	defer f.mu.Lock()
	select {
	case <-s.account.changed:
		return false
	case <-s.ctx.Done():
		return true
	}
}

// admit calls submit, now or when the disk has room, after waiting for budget.
// A release of the same size must follow.
func (f *flow) admit(s *Session, size int, submit func()) {
	a := &s.account
	f.mu.Lock()
	for ended := false; !ended; ended = f.await(s) {
		if f.low {
			f.block(a)
		}
		if a.used > 0 && a.used+size > sessionBudget {
			continue
		}
		if isNext := len(f.waiting) == 0 || f.waiting[0] == a; isNext && (f.used == 0 || f.used+size <= nodeBudget) {
			break
		}
		if !slices.Contains(f.waiting, a) {
			f.waiting = append(f.waiting, a)
		}
	}
	if len(f.waiting) > 0 {
		f.waiting = slices.DeleteFunc(f.waiting, func(w *account) bool { return w == a })
		f.wakeNext()
	}
	f.used, a.used = f.used+size, a.used+size
	hold := f.low
	if hold {
		a.held += size
		f.held = append(f.held, heldBack{a, submit})
	}
	f.mu.Unlock()
	if !hold {
		submit()
	}
}

func (f *flow) wakeNext() {
	if len(f.waiting) > 0 {
		f.waiting[0].wake()
	}
}

func (f *flow) block(a *account) {
	if !a.blocked {
		a.blocked, f.blocked = true, append(f.blocked, a)
		a.client.Blocked(lowDisk)
	}
}

func (f *flow) release(s *Session, size int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.used, s.account.used = f.used-size, s.account.used-size
	s.account.wake()
	f.wakeNext()
}

func (f *flow) setLow(low bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.low = low; low {
		return
	}
	for _, a := range f.blocked {
		a.blocked = false
		a.client.Blocked("")
	}
	for _, h := range f.held {
		h.account.held = 0
		h.submit()
	}
	f.blocked, f.held = nil, nil
}

// AwaitPublishes waits until what the session has flushed is confirmed, or held
// back. A gateway calls it so that a client's next request sees its own messages.
func (s *Session) AwaitPublishes() {
	f := &s.broker.flow
	f.mu.Lock()
	defer f.mu.Unlock()
	for ended := false; !ended && s.account.used > s.account.held; {
		ended = f.await(s)
	}
}

// Publishing reports whether AwaitPublishes would wait.
func (s *Session) Publishing() bool {
	f := &s.broker.flow
	f.mu.Lock()
	defer f.mu.Unlock()
	return s.account.used > s.account.held
}
