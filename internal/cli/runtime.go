package cli

import (
	"os"
	"runtime"
)

// setUpRuntime tunes the Go runtime for serving. The operator's own variables win.
func setUpRuntime() {
	// With one processor, a goroutine waiting for the disk would hold up all the others.
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < 2 {
		runtime.GOMAXPROCS(2)
	}
}
