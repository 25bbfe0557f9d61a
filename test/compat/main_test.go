package compat

import (
	"flag"
	"fmt"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so run more of them at once than there are cores.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	addr := os.Getenv("FERRY_TEST_AMQP")
	if addr == "" {
		fmt.Fprintln(os.Stderr, "set FERRY_TEST_AMQP to the host:port of a broker")
		os.Exit(1)
	}
	brokerAddr, external = addr, true
	os.Exit(m.Run())
}
