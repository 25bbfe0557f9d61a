package bench

import "time"

// sample is the state of a run at one instant.
type sample struct {
	counts
	at, driverCPU time.Duration
	broker        usage
	err           error // why the broker's usage is unknown
}

// usage is the CPU time that some processes have used, and their resident bytes.
type usage struct {
	cpu time.Duration
	rss int64
}

func takeSample(l *ledger) (s sample) {
	s.broker, s.err = processUsage(l.plan.PIDs)
	s.driverCPU = ownCPU()
	l.mu.Lock()
	defer l.mu.Unlock()
	s.counts, s.at = l.counts, l.clock.now()
	return s
}
