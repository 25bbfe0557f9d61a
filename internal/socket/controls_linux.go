package socket

import (
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// linuxControls ignores errors: they come from a closed socket, which the next read reports.
type linuxControls struct{ raw syscall.RawConn }

func controlsOf(conn net.Conn) controls {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return linuxControls{raw}
		}
	}
	return nil
}

// mute is safe because a read that does not block returns whatever is there,
// however little, and a muted socket is read only when it has data.
func (c linuxControls) mute(muted bool) {
	lowWater := 1
	if muted {
		lowWater = smallRead
	}
	_ = c.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, lowWater) })
}

func (c linuxControls) hasData() bool {
	var waiting int
	_ = c.raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) })
	return waiting > 0
}

// sleep bypasses Go's timers, which round up to a millisecond.
func (linuxControls) sleep(d time.Duration) {
	_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(d))), nil)
}
