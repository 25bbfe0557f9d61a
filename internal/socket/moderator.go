// Package socket makes a stream of small writes cheap to read.
//
// Most client libraries write each message on its own. Waking for every one costs
// more than storing it, on both ends, and keeps a virtual CPU from ever resting.
// A Moderator does what a network card does with its interrupts: while a client
// streams, it is read in turns instead.
//
// A client that waits for answers before it sends more is never held up: it falls
// silent while its messages are being stored, and that ends the turns.
package socket

import (
	"net"
	"time"
)

const (
	// pause is the rest between turns. It is just long enough for a CPU to sleep.
	pause = 300 * time.Microsecond
	// smallRead is the most that a read may bring and still count as part of a stream.
	smallRead = 64 << 10

	// How many reads in a row must look like a stream before turns begin. The number
	// doubles whenever the guess proves wrong at once.
	minPatience = 16
	maxPatience = 1 << 16
	// provenTurns is how many turns show that the guess was right.
	provenTurns = 4
)

// Work is what a connection's reads have set in motion.
type Work interface {
	// Publishing reports whether any of its messages are being stored.
	Publishing() bool
	// AwaitPublishes waits until none are.
	AwaitPublishes()
}

// controls is the operating system's part.
type controls interface {
	// mute stops small amounts of data from waking the process, or undoes that.
	mute(bool)
	hasData() bool
	sleep(time.Duration)
}

// Moderator reads a connection on behalf of one goroutine.
type Moderator struct {
	conn     net.Conn
	work     Work
	controls controls // nil where there are none

	streak, patience int
	turns            int // taken since moderation began, plus one; zero outside it
}

// Moderate returns a reader of conn.
func Moderate(conn net.Conn, work Work) *Moderator {
	return &Moderator{conn: conn, work: work, controls: controlsOf(conn), patience: minPatience}
}

func (m *Moderator) Read(p []byte) (int, error) {
	if m.turns > 0 {
		m.work.AwaitPublishes()
		if m.controls.hasData() {
			m.controls.sleep(pause)
			m.turns++
		} else {
			m.stop()
		}
	}
	n, err := m.conn.Read(p)
	switch small := n < smallRead; {
	case m.turns > 0 && !small:
		m.stop()
	case m.turns > 0 || m.controls == nil:
	case !small || !m.work.Publishing():
		m.streak = 0
	case m.streak < m.patience:
		m.streak++
	default:
		m.controls.mute(true)
		m.turns = 1
	}
	return n, err
}

func (m *Moderator) stop() {
	m.patience = min(2*m.patience, maxPatience)
	if m.turns > provenTurns {
		m.patience = minPatience
	}
	m.controls.mute(false)
	m.turns, m.streak = 0, 0
}
