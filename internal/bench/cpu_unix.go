//go:build unix

package bench

import (
	"syscall"
	"time"
)

// ownCPU returns the CPU time that this process has used, or 0 if that is unknown.
func ownCPU() time.Duration {
	var self syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &self) != nil {
		return 0
	}
	return time.Duration(self.Utime.Nano() + self.Stime.Nano())
}
