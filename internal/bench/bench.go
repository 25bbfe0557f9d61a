// Package bench measures a message broker from outside, as its clients see it.
//
// It relies on nothing but the protocol, so one command measures Ferry and the
// brokers it is compared with. Three rules keep the figures honest:
//
//   - Every message is accounted for. A run that loses or corrupts one fails,
//     and duplicates and reordering are counted.
//   - A paced message is timed from when it was due, not from when it left, so
//     a broker is charged for the messages that it holds up.
//   - Connecting and cleaning up are never measured.
//
// The load must cost less than the broker does, so nothing on the path of a
// message allocates as a matter of course, and the CPU it uses is reported.
package bench

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
)

// Load holds the flags that every protocol shares.
type Load struct {
	Name      string        `help:"Prefix of the queues, which are then kept after the run. By default it is unique, and they are deleted."`
	Size      int           `help:"Bytes in a message body." default:"100"`
	Producers int           `help:"Publishing connections." default:"1"`
	Consumers int           `help:"Consuming connections. With 0, the run only fills the queues, and keeps them." default:"1"`
	Duration  time.Duration `help:"How long to measure." default:"10s"`
	Warmup    time.Duration `help:"How long to apply the load before measuring." default:"2s"`
	Timeout   time.Duration `help:"Give up after this long without progress." default:"10s"`
	Rate      float64       `help:"Messages per second over all producers, or 0 for no limit. Set it to compare latencies." default:"0"`
	Count     int64         `help:"Publish this many messages (with --drain, expect them) and time them all, instead of running for --duration." placeholder:"N"`
	Drain     bool          `help:"Only consume the backlog in --name."`
	PIDs      []int         `help:"Broker processes on this machine to sample for CPU and memory (Linux only)." name:"pid" placeholder:"PID"`
	JSON      bool          `help:"Print the result as one line of JSON."`
}

const (
	maxProducers = math.MaxUint16 // what a stamp can number
	maxNameSize  = 200            // leaves room for a suffix in every protocol
)

func (l *Load) check() error {
	switch {
	case l.Size < stampSize || l.Size > maxBodySize:
		return fmt.Errorf("--size must be from %d to %d", stampSize, maxBodySize)
	case l.Producers < 1 || l.Producers > maxProducers:
		return fmt.Errorf("--producers must be from 1 to %d", maxProducers)
	case l.Duration <= 0 || l.Timeout <= 0:
		return errors.New("--duration and --timeout must be positive")
	case l.Consumers < 0 || l.Rate < 0 || math.IsNaN(l.Rate) || l.Count < 0 || l.Warmup < 0:
		return errors.New("--consumers, --rate, --count and --warmup must be zero or more")
	case len(l.Name) > maxNameSize:
		return fmt.Errorf("--name must be at most %d bytes", maxNameSize)
	case l.Drain && (l.Name == "" || l.Consumers == 0):
		return errors.New("--drain needs --name and at least one consumer")
	}
	return nil
}

// plan is a Load that has been checked, with its implications spelled out.
type plan struct {
	Load
	copies int  // deliveries expected for each message
	named  bool // the user chose the name, so the queues are theirs
}

func newPlan(load Load, copies int) (*plan, error) {
	if err := load.check(); err != nil {
		return nil, err
	}
	p := &plan{Load: load, copies: copies, named: load.Name != ""}
	if !p.named {
		p.Name = "ferry-bench-" + strconv.FormatInt(time.Now().UnixNano(), 36)
	}
	if p.Drain {
		p.Producers = 0
	}
	if !p.timed() {
		p.Warmup = 0
	}
	return p, nil
}

// timed reports whether the clock ends the run, rather than a message count.
func (p *plan) timed() bool { return p.Count == 0 && !p.Drain }

// fills reports whether the run leaves its messages for another to drain.
func (p *plan) fills() bool { return p.Consumers == 0 }

// stopwatch gives times as offsets from the start of a run.
type stopwatch struct{ started time.Time }

func (s *stopwatch) start()             { s.started = time.Now() }
func (s *stopwatch) now() time.Duration { return time.Since(s.started) }
