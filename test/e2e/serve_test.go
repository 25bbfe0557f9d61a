//go:build unix

package e2e

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestServe(t *testing.T) {
	dir := t.TempDir()
	n := serve(t, dir, "FERRY_KAFKA=ignored")
	version := strings.Fields(spawn(t, "", binary, "version").wantExit(0).out.String())[1]
	contains(t, n.out.String(), "Ferry "+version+" is ready", "amqp://"+n.amqp, "http://"+n.http, dir, "guest / guest")
	for _, path := range []string{"/healthz", "/readyz"} {
		if status := n.status(path, "", ""); status != http.StatusOK {
			t.Errorf("%s answers %d", path, status)
		}
	}
	c := n.guest()
	c.fill("q", "hello")
	deliveries, err := c.channel().Consume("q", "", true, false, false, false, nil)
	if check(t, err); string(receive(t, deliveries).Body) != "hello" {
		t.Error("another message arrived")
	}
}

// halfConsumed leaves queue q with a acknowledged, b unacknowledged, and c never delivered.
func halfConsumed(t *testing.T, n *node) client {
	c := n.guest()
	c.fill("q", "a", "b")
	ch := c.channel()
	for _, ack := range []bool{true, false} {
		d, _, err := ch.Get("q", false)
		if check(t, err); ack {
			check(t, d.Ack(false))
		}
	}
	c.fill("q", "c")
	return c
}

func TestGracefulStop(t *testing.T) {
	dir := t.TempDir()
	n := serve(t, dir)
	c := halfConsumed(t, n)
	check(t, n.cmd.Process.Signal(syscall.SIGTERM))
	wantCode(t, receive(t, c.closed), amqp.ConnectionForced, "shutdown")
	n.wantExit(0)
	if got := serve(t, dir).guest().drain(); got != "b*c" {
		t.Errorf("after the restart the queue holds %q, want b redelivered and c not", got)
	}
}

func TestKill(t *testing.T) {
	dir := t.TempDir()
	n := serve(t, dir)
	n.manage("user", "add", "app", "--password-stdin")
	n.manage("user", "grant", "app", "/")
	halfConsumed(t, n)
	check(t, n.cmd.Process.Kill())
	n.wantExit(-1)
	// A crash may flag more messages as redelivered, but never fewer.
	if got := serve(t, dir).connect("app", secret, "/").drain(); got != "b*c" && got != "b*c*" {
		t.Errorf("after the restart the queue holds %q, want b redelivered and c", got)
	}
}

// mute is the connection of a client that has stopped reading, once it is told to.
type mute struct {
	net.Conn
	muted, heard, done chan struct{}
}

func (m mute) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	select {
	case <-m.muted:
		close(m.heard)
		<-m.done
		return 0, net.ErrClosed
	default:
		return n, err
	}
}

func TestSlowStop(t *testing.T) {
	n := serve(t, t.TempDir())
	socket, err := net.Dial("tcp", n.amqp)
	check(t, err)
	slow := mute{socket, make(chan struct{}), make(chan struct{}), make(chan struct{})}
	defer close(slow.done)
	_, err = amqp.Open(slow, amqp.Config{Vhost: "/", SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}})
	check(t, err)
	close(slow.muted)
	check(t, n.cmd.Process.Signal(syscall.SIGTERM))
	receive(t, slow.heard)
	if ready, alive := n.status("/readyz", "", ""), n.status("/healthz", "", ""); ready != 503 || alive != 200 {
		t.Errorf("while stopping, /readyz answers %d and /healthz %d", ready, alive)
	}
	time.Sleep(200 * time.Millisecond) // any sooner, it would count as an echo of the first
	check(t, n.cmd.Process.Signal(syscall.SIGTERM))
	n.wantExit(1)
}

func TestRefusalsToStart(t *testing.T) {
	locked, newer, untouched := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "data")
	n := serve(t, locked)
	check(t, os.WriteFile(filepath.Join(newer, "FORMAT"), []byte("999\n"), 0o600))
	cases := map[string][]string{
		"choose another with --amqp":      serveWords(untouched, "--amqp="+n.amqp),
		"choose another with --http":      serveWords(untouched, "--http="+n.http),
		"HOST:PORT":                       serveWords(untouched, "--amqp=5672"),
		"locked by another Ferry process": serveWords(locked),
		"written by a newer Ferry":        serveWords(newer),
		"cannot create data directory":    serveWords(filepath.Join(newer, "FORMAT", "data")),
	}
	if os.Getuid() != 0 { // root can write anywhere
		readOnly := t.TempDir()
		check(t, os.Chmod(readOnly, 0o500))
		cases["make it writable"] = serveWords(readOnly)
	}
	for want, words := range cases {
		message := spawn(t, "", words...).wantExit(1).log.String()
		if contains(t, message, want); strings.Count(message, "\n") != 1 {
			t.Errorf("not one line: %q", message)
		}
	}
	if _, err := os.Stat(untouched); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a start that could not listen made its directory: %v", err)
	}
}

func TestPrecedence(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "ferry.toml")
	check(t, os.WriteFile(file, []byte("amqp = '127.0.0.1:0'\nhttp = ''\nlog_format = 'json'\nmax-message-size = 10\n"), 0o600))
	base := []string{"FERRY_CONFIG=" + file, "FERRY_DATA=" + filepath.Join(dir, "data")}
	for limit, words := range map[int][]string{
		10: {binary, "serve"},
		20: {"FERRY_MAX_MESSAGE_SIZE=20", binary, "serve"},
		30: {"FERRY_MAX_MESSAGE_SIZE=20", binary, "serve", "--max-message-size=30"},
	} {
		n := ready(spawn(t, "", append(base, words...)...))
		contains(t, n.out.String(), "HTTP   off")
		check(t, publish(n.guest().channel(), "", "q", strings.Repeat("x", limit)))
		wantCode(t, publish(n.guest().channel(), "", "q", strings.Repeat("x", limit+1)), amqp.PreconditionFailed, "size")
		n.stop()
		contains(t, n.log.String(), `"msg":"stopped"`)
		for line := range strings.Lines(n.log.String()) {
			if !json.Valid([]byte(line)) {
				t.Errorf("not JSON: %s", line)
			}
		}
	}
}

func TestBench(t *testing.T) {
	n := serve(t, t.TempDir())
	bench := []string{binary, "bench", "amqp", "--addr", n.amqp, "--count=500", "--json"}
	if result := spawn(t, "", bench...).wantExit(0).out.String(); !json.Valid([]byte(result)) {
		t.Errorf("not JSON: %s", result)
	}
	contains(t, spawn(t, "", append(bench, "--vhost=missing")...).wantExit(1).log.String(), "missing")
}
