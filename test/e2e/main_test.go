//go:build unix

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	// The binary is built by a subprocess, so only this tells the test cache what it depends on.
	_ "github.com/ferrymq/ferry/internal/cli"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

var binary string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "ferry-e2e")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	binary = filepath.Join(dir, "ferry")
	if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/ferry").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	m.Run()
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("nothing arrived in time")
		panic("unreachable")
	}
}

// output is a stream that can be read while the process writes it.
type output struct {
	mu   sync.Mutex
	text []byte
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, p...)
	return len(p), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text)
}

type process struct {
	t        *testing.T
	cmd      *exec.Cmd
	out, log output
	exited   chan struct{}
}

// spawn starts a program, which is killed when the test ends. As in a shell, the
// words before it are variables. The caller's own FERRY_* variables are left out.
func spawn(t *testing.T, stdin string, words ...string) *process {
	t.Helper()
	program := slices.IndexFunc(words, func(word string) bool { return !strings.Contains(word, "=") })
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{t: t, cmd: exec.CommandContext(ctx, words[program], words[program+1:]...), exited: make(chan struct{})}
	p.cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "FERRY_") }), words[:program]...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(stdin), &p.out, &p.log
	t.Cleanup(cancel)
	check(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // tests read the exit code
		close(p.exited)
	}()
	t.Cleanup(func() {
		cancel()
		if <-p.exited; t.Failed() {
			t.Logf("%q wrote:\n%s%s", words, &p.out, &p.log)
		}
	})
	return p
}

func (p *process) wantExit(code int) *process {
	p.t.Helper()
	if receive(p.t, p.exited); p.cmd.ProcessState.ExitCode() != code {
		p.t.Fatalf("got %v, want exit code %d", p.cmd.ProcessState, code)
	}
	return p
}

// node is a ferry serve that is ready.
type node struct {
	*process
	amqp, http string
}

// serveWords is a command line on free loopback ports, with extra variables and flags.
func serveWords(dir string, extra ...string) []string {
	words := []string{"FERRY_AMQP=127.0.0.1:0", "FERRY_HTTP=127.0.0.1:0", "FERRY_DISK_FREE_LIMIT=32MiB"}
	flags := []string{binary, "serve", "--data", dir}
	for _, word := range extra {
		if strings.HasPrefix(word, "--") {
			flags = append(flags, word)
		} else {
			words = append(words, word)
		}
	}
	return append(words, flags...)
}

func serve(t *testing.T, dir string, extra ...string) *node {
	t.Helper()
	return ready(spawn(t, "", serveWords(dir, extra...)...))
}

func ready(p *process) *node {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !strings.Contains(p.out.String(), "  Login  "); {
		select {
		case <-p.exited:
			p.t.Fatal("ferry exited before it was ready")
		case <-time.After(5 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			p.t.Fatal("ferry is not ready")
		}
	}
	address := func(scheme string) string {
		if m := regexp.MustCompile(scheme + `://\S+:(\d+)\n`).FindStringSubmatch(p.out.String()); m != nil {
			return "127.0.0.1:" + m[1]
		}
		return ""
	}
	return &node{p, address("amqp"), address("http")}
}

func (n *node) stop() {
	n.t.Helper()
	check(n.t, n.cmd.Process.Signal(os.Interrupt))
	n.wantExit(0)
}

// secret is the password of every user that manage creates.
const secret = "correct-horse-battery"

// manage runs an administrative command as guest.
func (n *node) manage(args ...string) {
	n.t.Helper()
	spawn(n.t, secret, append([]string{"FERRY_URL=" + n.http, binary}, args...)...).wantExit(0)
}
