//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"testing"
)

// python is the one that sees Debian's python3-celery.
const python = "/usr/bin/python3"

func TestCelery(t *testing.T) {
	if err := exec.Command(python, "-c", "import celery").Run(); err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("%s cannot import celery (%v): install python3-celery", python, err)
	} else if err != nil {
		t.Skipf("%s cannot import celery (%v): install python3-celery", python, err)
	}
	n := serve(t, t.TempDir())
	run := func(args ...string) *process {
		return spawn(t, "", append([]string{"BROKER=amqp://guest:guest@" + n.amqp + "//", "PYTHONPATH=testdata", python, "-B"}, args...)...)
	}
	// Threads leave no child behind when the worker is killed. Its prefetch is 2.
	run("-m", "celery", "-A", "tasks", "worker", "--pool=threads", "--concurrency=2", "--prefetch-multiplier=1", "--loglevel=info")
	contains(t, run("-m", "tasks").wantExit(0).out.String(), "plain [0, 2, 4, 6, 8]\n", "immediate 42\n", "countdown 7\n", "still waiting 10\n")
}
