package bench

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"
)

// The fields of /proc/PID/stat, numbered as in proc(5).
const (
	statAfterName  = 3
	statUserTime   = 14
	statSystemTime = 15
	statRSS        = 24

	clockTick = 10 * time.Millisecond
)

// processUsage sums the usage of the processes.
func processUsage(pids []int) (total usage, err error) {
	for _, pid := range pids {
		stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]) // the name may hold spaces
		if err != nil || len(fields) <= statRSS-statAfterName {
			return usage{}, fmt.Errorf("--pid: there is no process %d on this machine", pid)
		}
		number := func(field int) int64 {
			n, _ := strconv.ParseInt(string(fields[field-statAfterName]), 10, 64)
			return n
		}
		total.cpu += time.Duration(number(statUserTime)+number(statSystemTime)) * clockTick
		total.rss += number(statRSS) * int64(os.Getpagesize())
	}
	return total, nil
}
