package crash

import (
	"errors"
	"strings"
	"sync"
	"testing"
)

// recoveryOps is about how many ops a start takes.
const recoveryOps = 60

func TestCrashAnywhere(t *testing.T) {
	const seeds, crashesEach = 40, 25
	var mu sync.Mutex
	total := map[string]int{}
	t.Cleanup(func() {
		t.Log(total)
		if t.Failed() || testing.Short() || *onlySeed != 0 || *seedCount != 0 {
			return
		}
		for what, least := range map[string]int{
			"crash points": 1000, "state flushes": 500, "rewrites": 50, "segments reused": 20, "segments removed": 20,
			"crashes in write": 50, "crashes in sync": 50, "crashes in syncdir": 10,
			"crashes in create": 10, "crashes in rename": 3, "crashes in remove": 3,
		} {
			if total[what] < least {
				t.Errorf("%s: %d, too few to prove anything; want at least %d", what, total[what], least)
			}
		}
	})
	eachSeed(t, seeds, func(t *testing.T, h *history) {
		for range crashesEach {
			how := []error{errPowerCut, errPowerCut, errKill}[h.rng.IntN(3)]
			crash := crashAt(how, anyOp, h.rng.IntN([]int{recoveryOps, 200, 400, 800}[h.rng.IntN(4)]))
			succeed(t, h.survive(func(o op) error {
				err := crash(o)
				if err != nil {
					h.tally["crashes in "+o.kind]++
				}
				return err
			}))
		}
		mu.Lock()
		defer mu.Unlock()
		total["crash points"] += h.crashes
		for what, count := range h.tally {
			total[what] += count
		}
	})
}

func TestPowerCut(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, h *history) {
		for range 3 {
			succeed(t, h.survive(crashAt(errPowerCut, anyOp, 300+h.rng.IntN(300))))
		}
	})
}

// What a killed process wrote is readable but not durable. Its successor must
// not build on it as if it were.
func TestRepeatedKillsThenAPowerCut(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, h *history) {
		for range 4 {
			succeed(t, h.survive(crashAt(errKill, anyOp, h.rng.IntN(400))))
		}
		succeed(t, h.survive(crashAt(errPowerCut, anyOp, h.rng.IntN(100))))
	})
}

func TestKillsDuringRecoveryThenAPowerCut(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, h *history) {
		succeed(t, h.survive(crashAt(errKill, anyOp, 300+h.rng.IntN(300))))
		for range 4 {
			succeed(t, h.survive(crashAt(errKill, anyOp, h.rng.IntN(recoveryOps))))
		}
		succeed(t, h.survive(crashAt(errPowerCut, anyOp, h.rng.IntN(recoveryOps))))
	})
}

func TestKillDuringTheFirstStartThenAPowerCut(t *testing.T) {
	for ops := range recoveryOps {
		h := newHistory(uint64(ops))
		if err := errors.Join(h.survive(crashAt(errKill, anyOp, ops)), h.survive(crashAt(errPowerCut, anyOp, 3*recoveryOps))); err != nil {
			t.Fatalf("killed at op %d: %v", ops, err)
		}
	}
}

func TestKillsDuringARewriteThenAPowerCut(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, h *history) {
		for _, how := range []error{errKill, errKill, errPowerCut, errPowerCut} {
			succeed(t, h.survive(crashAt(how, h.rewriting, h.rng.IntN(12))))
		}
	})
}

func TestPowerCutAroundACreateOrRename(t *testing.T) {
	eachSeed(t, 2, func(t *testing.T, h *history) {
		for _, moment := range []func(op) bool{opOf("create", journalDir), opOf("rename", ".tmp"), opOf("rename", ".log")} {
			for opsLater := range 4 {
				succeed(t, h.survive(crashAt(errPowerCut, moment, opsLater)))
			}
		}
	})
}

func TestCrashBetweenTheStateFlushAndTheSegmentRemoval(t *testing.T) {
	eachSeed(t, 2, func(t *testing.T, h *history) {
		removal := func(o op) bool { return o.is("remove", ".log") || o.is("rename", ".log") }
		for _, how := range []error{errPowerCut, errKill} {
			for opsLater := range 3 {
				succeed(t, h.survive(crashAt(how, removal, opsLater)))
				succeed(t, h.survive(onceWorking(crashAt(how, opOf("sync", "MANIFEST"), opsLater))))
			}
		}
	})
}

// onceWorking keeps a hook out of the way until the clients are well under way.
func onceWorking(h hook) hook {
	ops := 0
	return func(o op) error {
		if ops++; ops < 3*recoveryOps {
			return nil
		}
		return h(o)
	}
}

// The tests above prove something only if they fail on a server that does not sync.
func TestTheAuditNoticesMissingSyncs(t *testing.T) {
	const segmentHeader = 40
	lastWrite := map[string]int{}
	commit := func(o op) bool {
		if o.kind == "write" {
			lastWrite[o.path] = len(o.data)
		}
		return o.is("sync", journalDir) && lastWrite[o.path] > segmentHeader
	}
	for name, skipped := range map[string]func(op) bool{
		"of frames alone":          commit,
		"of the journal":           opOf("sync", journalDir),
		"of the journal directory": opOf("syncdir", journalDir),
		"of the state":             opOf("sync", ".sst"),
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(1)
			skip := func(o op) error {
				if skipped(o) {
					return errIgnored
				}
				return nil
			}
			for range 50 {
				err := h.survive(crashAt(errPowerCut, anyOp, 400), onceWorking(skip))
				if _, noticed := errors.AsType[breach](err); noticed {
					t.Log(strings.SplitN(err.Error(), "\n", 2)[0])
					return
				}
				succeed(t, err)
			}
			t.Fatal("every audit passed")
		})
	}
}
