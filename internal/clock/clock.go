// Package clock is the broker's only source of time, so that tests can skip it.
//
// Wall time may jump. Whatever measures an interval, such as a time to live,
// uses Steady time, which does not.
package clock

import "time"

// Clock tells the time and runs timers.
type Clock interface {
	// Wall returns the calendar time.
	Wall() time.Time
	// Elapsed returns the time since an arbitrary origin. It never jumps.
	Elapsed() time.Duration
	// AfterFunc calls f, on any goroutine, once d has elapsed.
	AfterFunc(d time.Duration, f func()) Timer
}

// Timer is a pending call.
type Timer interface{ Stop() bool }

// System is the operating system's clock.
var System Clock = system{origin: time.Now()}

type system struct{ origin time.Time }

func (system) Wall() time.Time                           { return time.Now() }
func (s system) Elapsed() time.Duration                  { return time.Since(s.origin) }
func (system) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }

// Reading pairs steady time with the wall time at which it was read, in milliseconds.
type Reading struct{ Steady, Wall int64 }

// Steady is a millisecond clock that continues across restarts and ignores
// changes to the wall clock while the process runs.
type Steady struct {
	Clock
	base time.Duration
}

// Resume continues from the last reading that was stored, or from the wall
// clock given the zero Reading. Only the time spent stopped is taken on trust.
func Resume(c Clock, last Reading) *Steady {
	now := last.Steady + max(0, c.Wall().UnixMilli()-last.Wall)
	return &Steady{Clock: c, base: time.Duration(now)*time.Millisecond - c.Elapsed()}
}

// Now returns the steady time in milliseconds.
func (s *Steady) Now() int64 { return (s.base + s.Elapsed()).Milliseconds() }

// Read returns what Resume needs after a restart.
func (s *Steady) Read() Reading { return Reading{Steady: s.Now(), Wall: s.Wall().UnixMilli()} }
