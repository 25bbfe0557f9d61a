//go:build !linux

package bench

import (
	"fmt"
	"runtime"
)

func processUsage(pids []int) (usage, error) {
	if len(pids) > 0 {
		return usage{}, fmt.Errorf("--pid works only on Linux, not on %s: run without it", runtime.GOOS)
	}
	return usage{}, nil
}
