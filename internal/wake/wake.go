// Package wake tells a goroutine that there is something to look at.
package wake

// Signal is received from. Calls to Notify that nobody has received yet count as one.
type Signal chan struct{}

// New returns a signal that has not been given.
func New() Signal { return make(Signal, 1) }

// Notify gives the signal, and never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
