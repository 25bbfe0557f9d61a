package crash

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferrymq/ferry/internal/server"
)

var (
	seedCount = flag.Int("seeds", 0, "run each seeded test with this many seeds")
	onlySeed  = flag.Uint64("seed", 0, "run each seeded test with this seed alone")
)

// eachSeed runs a history for each seed, in a subtest that is named after it.
func eachSeed(t *testing.T, count int, test func(*testing.T, *history)) {
	first := uint64(1)
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	} else if *seedCount != 0 {
		count = *seedCount
	} else if testing.Short() {
		count = (count + 9) / 10
	}
	for i := range uint64(count) {
		t.Run(fmt.Sprint("seed=", first+i), func(t *testing.T) {
			t.Parallel()
			test(t, newHistory(first+i))
		})
	}
}

// history is one data directory and its clients, through crash after crash.
type history struct {
	rng     *rand.Rand
	image   *vfs.MemFS
	clients []*client
	crashes int
	// unsettled is the ledgers before the last audit. That recovered a copy, so its
	// findings bind the real disk only once that too has been recovered and synced.
	unsettled []ledger

	stuckSeen map[string]bool
	copied    bool // by the op at hand
	tally     map[string]int
}

func newHistory(seed uint64) *history {
	rng := newRand(seed)
	return &history{
		rng: rng, image: vfs.NewCrashableMem(), stuckSeen: map[string]bool{}, tally: map[string]int{},
		clients: []*client{newClient("ann", rng.Uint64()), newClient("bob", rng.Uint64())},
	}
}

// crashAt returns a hook that crashes some ops after the first that matches.
func crashAt(how error, matches func(op) bool, opsLater int) hook {
	seen := false
	return func(o op) error {
		if seen = seen || matches(o); seen {
			if opsLater--; opsLater < 0 {
				return how
			}
		}
		return nil
	}
}

func anyOp(op) bool { return true }

func opOf(kind, pathPart string) func(op) bool {
	return func(o op) bool { return o.is(kind, pathPart) }
}

// rewriting matches the write that copies a stuck message.
func (h *history) rewriting(op) bool { return h.copied }

// observe tells from outside what the server is up to. Only a rewrite writes the
// label of a stuck message a second time.
func (h *history) observe(o op) error {
	h.copied = false
	if o.is("write", journalDir) && !strings.Contains(o.path, ".torn") {
		for _, c := range h.clients {
			for _, rest := range bytes.Split(o.data, []byte("<"+c.stuck))[1:] {
				number, _, _ := bytes.Cut(rest, []byte(">"))
				label := c.stuck + string(number)
				h.copied, h.stuckSeen[label] = h.copied || h.stuckSeen[label], true
			}
		}
	}
	switch {
	case h.copied:
		h.tally["rewrites"]++
	case o.is("create", ".sst"):
		h.tally["state flushes"]++
	case o.is("rename", ".log"):
		h.tally["segments reused"]++
	case o.is("remove", ".log"):
		h.tally["segments removed"]++
	}
	return nil
}

// survive starts the server, works it until a hook crashes it, and audits what is left.
func (h *history) survive(hooks ...hook) error {
	d := newDisk(h.image, h.rng.Uint64(), append([]hook{h.observe}, hooks...)...)
	shut := make(chan struct{})
	ended := make(chan error, 1)
	go func() { ended <- h.serve(d, shut) }()
	select {
	case <-d.crashed:
	case err := <-ended:
		return fmt.Errorf("before crash %d: %w", h.crashes+1, err)
	}
	time.Sleep(tick) // answers that are on their way count, and they are the likeliest to be false
	close(shut)
	d.thaw()
	h.image, h.crashes = d.image, h.crashes+1
	err := <-ended
	if err == nil {
		h.unsettled = nil
		for _, c := range h.clients {
			h.unsettled = append(h.unsettled, c.clone())
		}
		err = audit(h.image, h.clients)
	}
	if err != nil {
		return fmt.Errorf("crash %d: %w", h.crashes, err)
	}
	return nil
}

func (h *history) serve(d *disk, shut <-chan struct{}) error {
	s, err := start(storageOn(d))
	if err != nil {
		return err
	}
	if !closed(d.crashed) {
		return errors.Join(h.work(s, shut), s.Close())
	}
	for i, earlier := range h.unsettled {
		h.clients[i].ledger = earlier
	}
	return s.Close()
}

// work runs the clients until shut is closed or their connections fail.
func (h *history) work(s *server.Server, shut <-chan struct{}) error {
	var running sync.WaitGroup
	errs := make([]error, len(h.clients))
	for i, c := range h.clients {
		running.Go(func() {
			if c.shut = shut; closed(shut) {
				return
			}
			conn, err := dial(s)
			if errs[i] = err; err == nil {
				errs[i] = c.work(conn)
				hangUp(conn)
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}
