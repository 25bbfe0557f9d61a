package socket

import (
	"net"
	"testing"
	"time"
)

// client is a connection, its controls and its work, all scripted.
type client struct {
	net.Conn
	readSize         int
	overlaps         bool // it sends while its messages are being stored
	sendsWhenAwaited bool

	muted  bool
	sleeps int
}

func (c *client) Read([]byte) (int, error) { return c.readSize, nil }
func (c *client) Publishing() bool         { return c.overlaps }
func (c *client) AwaitPublishes()          {}
func (c *client) mute(muted bool)          { c.muted = muted }
func (c *client) hasData() bool            { return c.sendsWhenAwaited }
func (c *client) sleep(time.Duration)      { c.sleeps++ }

func (c *client) moderator() *Moderator {
	return &Moderator{conn: c, work: c, controls: c, patience: minPatience}
}

func read(t *testing.T, m *Moderator, times int) {
	t.Helper()
	for range times {
		if _, err := m.Read(nil); err != nil {
			t.Fatal(err)
		}
	}
}

func TestOnlyAStreamOfSmallWritesIsPaused(t *testing.T) {
	for name, tc := range map[string]struct {
		client
		paused bool
	}{
		"stream":              {client{readSize: 100, overlaps: true, sendsWhenAwaited: true}, true},
		"one at a time":       {client{readSize: 100}, false},
		"limited by a window": {client{readSize: 100, overlaps: true}, false},
		"bulk":                {client{readSize: smallRead, overlaps: true, sendsWhenAwaited: true}, false},
	} {
		t.Run(name, func(t *testing.T) {
			if read(t, tc.moderator(), 1000); (tc.sleeps > 0) != tc.paused {
				t.Fatalf("paused %d times in 1000 reads", tc.sleeps)
			}
		})
	}
}

// A muted socket would never wake a read that blocks.
func TestSilenceUnmutesBeforeTheRead(t *testing.T) {
	c := &client{readSize: 100, overlaps: true, sendsWhenAwaited: true}
	m := c.moderator()
	if read(t, m, 100); !c.muted {
		t.Fatal("the stream was not muted")
	}
	c.sendsWhenAwaited = false
	if read(t, m, 1); c.muted {
		t.Fatal("a silent socket was read while muted")
	}
}

func TestMutedSocketStillYieldsItsBytes(t *testing.T) {
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	sender, err := net.Dial("tcp", l.Addr().String())
	must(err)
	receiver, err := l.Accept()
	must(err)
	defer func() { _, _, _ = l.Close(), sender.Close(), receiver.Close() }()
	controls := controlsOf(receiver)
	if controls == nil {
		t.Skip("sockets are not moderated on this system")
	}
	controls.mute(true)
	_, err = sender.Write([]byte("x"))
	must(err)
	for deadline := time.Now().Add(10 * time.Second); !controls.hasData() && time.Now().Before(deadline); {
		controls.sleep(pause)
	}
	must(receiver.SetDeadline(time.Now().Add(10 * time.Second)))
	if n, err := receiver.Read(make([]byte, 8)); n != 1 {
		t.Fatalf("read %d bytes: %v", n, err)
	}
}
