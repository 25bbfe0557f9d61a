package compat

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/server"
)

// TestMain starts a Ferry, unless FERRY_TEST_AMQP names the host:port of a RabbitMQ.
func TestMain(m *testing.M) {
	if err := runAll(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runAll(m *testing.M) (err error) {
	// The tests mostly wait, so run more of them at once than there are cores.
	if err := flag.Set("test.parallel", "12"); err != nil {
		return err
	}
	if brokerAddr = os.Getenv("FERRY_TEST_AMQP"); brokerAddr != "" {
		external = true
		m.Run()
		return nil
	}
	dir, err := os.MkdirTemp("", "ferry-compat")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	s, err := server.Start(server.Config{AMQP: "127.0.0.1:0", Broker: broker.Options{Storage: broker.Storage{Dir: dir}}})
	if err != nil {
		return err
	}
	brokerAddr = s.AMQP
	m.Run()
	return s.Close()
}
