package delivery

import (
	"cmp"
	"sync"

	"github.com/ferrymq/ferry/internal/runs"
	"github.com/ferrymq/ferry/internal/shard"
)

// Outcome collects what a command set in motion on the leader: commands sent to
// other shards, and the removal of messages that a full queue refused.
type Outcome struct {
	mu      sync.Mutex
	pending int
	result  Result
	then    func(Result)
}

// Result is how a command ended.
type Result struct {
	// Refused holds the indexes, within their batch, of messages that a queue refused.
	Refused runs.Set
	Err     error
}

// expect announces one more step, and returns the outcome, which it makes if need be.
func (o *Outcome) expect() *Outcome {
	if o == nil {
		o = &Outcome{}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending++
	return o
}

func (o *Outcome) finish(step Result) {
	o.mu.Lock()
	o.result.Err = cmp.Or(o.result.Err, step.Err)
	for run := range step.Refused.All() {
		o.result.Refused.Add(run.Range)
	}
	o.pending--
	then := o.then
	complete := o.pending == 0 && then != nil
	o.mu.Unlock()
	if complete {
		then(o.result)
	}
}

// Then calls f, once, when every step has finished. A nil Outcome has no steps.
func (o *Outcome) Then(f func(Result)) {
	if o == nil {
		f(Result{})
		return
	}
	o.mu.Lock()
	o.pending++
	o.then = f
	o.mu.Unlock()
	o.finish(Result{})
}

// Submit proposes a command, which must not change until done is called with all
// its effects durable. Like a shard.Done, done must not block.
func (m *Machine) Submit(command []byte, done func(Result)) {
	m.submit(shard.Command{Data: command}, done)
}

func (m *Machine) submit(command shard.Command, done func(Result)) {
	m.shard.Propose(command, func(result any, err error) {
		if outcome, more := result.(*Outcome); more {
			outcome.Then(done)
		} else {
			done(Result{Err: err})
		}
	})
}
