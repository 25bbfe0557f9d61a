package broker

import (
	"slices"
	"sync"

	"github.com/ferrymq/ferry/internal/wake"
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
// socket. Until those are spent, the connection can still acknowledge, and close.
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
	changed    wake.Signal
}

type heldBack struct {
	account *account
	submit  func()
}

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
	f.mu.Lock()
	f.awaitTurn(s, size, false) // even if the session ends, what it has sent is kept
	f.charge(&s.account, size)
	hold := f.low
	if hold {
		s.account.held += size
		f.held = append(f.held, heldBack{&s.account, submit})
	}
	f.mu.Unlock()
	if !hold {
		submit()
	}
}

// reserve waits for budget and for room on the disk. Unless the session ends first,
// it reports true, and a release of the same size must follow.
func (f *flow) reserve(s *Session, size int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.awaitTurn(s, size, true) {
		return false
	}
	f.charge(&s.account, size)
	return true
}

func (f *flow) charge(a *account, size int) { f.used, a.used = f.used+size, a.used+size }

// awaitTurn reports false if the session ended before its turn came.
func (f *flow) awaitTurn(s *Session, size int, needsRoom bool) bool {
	a := &s.account
	defer f.leaveLine(a)
	for {
		if f.low {
			f.block(a)
		}
		if f.low && needsRoom {
			f.leaveLine(a)
		} else if (a.used == 0 || a.used+size <= sessionBudget) && f.takeTurn(a, size) {
			return true
		}
		if f.await(s) {
			return false
		}
	}
}

// takeTurn reports whether the node's budget has room, or else puts a in line for it.
func (f *flow) takeTurn(a *account, size int) bool {
	if isNext := len(f.waiting) == 0 || f.waiting[0] == a; isNext && (f.used == 0 || f.used+size <= nodeBudget) {
		return true
	}
	if !slices.Contains(f.waiting, a) {
		f.waiting = append(f.waiting, a)
	}
	return false
}

func (f *flow) leaveLine(a *account) {
	if i := slices.Index(f.waiting, a); i >= 0 {
		f.waiting = slices.Delete(f.waiting, i, i+1)
		f.wakeNext()
	}
}

func (f *flow) wakeNext() {
	if len(f.waiting) > 0 {
		f.waiting[0].changed.Notify()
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
	f.charge(&s.account, -size)
	s.account.changed.Notify()
	f.wakeNext()
}

func (f *flow) setLow(low bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.low = low
	if low {
		for _, a := range f.waiting {
			f.block(a)
		}
		return
	}
	for _, a := range f.blocked {
		a.blocked = false
		a.client.Blocked("")
		a.changed.Notify()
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
