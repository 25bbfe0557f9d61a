package bench

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// kernelTimer is a timerfd, which wakes within microseconds of its time.
type kernelTimer struct {
	fd   int
	file *os.File // reads fd through the poller, so that no thread blocks
}

func newTimer(ctx context.Context) timer {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return newRuntimeTimer(ctx)
	}
	t := kernelTimer{fd, os.NewFile(uintptr(fd), "timer")}
	context.AfterFunc(ctx, func() { _ = t.file.SetReadDeadline(time.Now()) }) // fails only once closed
	return t
}

func (t kernelTimer) sleep(d time.Duration) bool {
	if unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) != nil {
		time.Sleep(d)
		return true
	}
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err == nil
}

func (t kernelTimer) close() { _ = t.file.Close() }
