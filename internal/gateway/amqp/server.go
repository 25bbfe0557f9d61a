// Package amqp serves AMQP 0-9-1 as RabbitMQ 4.2 speaks it. It turns frames into
// calls on the broker and holds no broker logic.
//
// A connection has two goroutines. The reader handles frames in order, and hands
// the broker all that one socket read brought at once. The writer sends what
// others have queued, and fetches message bodies only as it sends them. They
// share one lock, which is never held across a call to the broker.
package amqp

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/ferrymq/ferry/internal/broker"
)

// Server accepts AMQP connections.
type Server struct {
	broker   *broker.Broker
	log      *slog.Logger
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	conns   map[*conn]struct{}
	closing bool
}

// Serve accepts connections on l, in the background, until Close.
func Serve(l net.Listener, b *broker.Broker, log *slog.Logger) *Server {
	s := &Server{broker: b, log: log, listener: l, conns: map[*conn]struct{}{}}
	s.running.Go(s.accept)
	return s
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			// Usually the process is out of file handles, which passes.
			s.log.Error("cannot accept an AMQP connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		c := newConn(s, socket)
		s.mu.Lock()
		s.conns[c] = struct{}{}
		if s.closing {
			c.Evict(shutdownReason)
		}
		s.mu.Unlock()
		s.running.Go(func() {
			c.serve()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.conns, c)
		})
	}
}

const shutdownReason = "broker forced connection closure with reason 'shutdown'"

// Close stops accepting, confirms what was published, tells each client why its
// connection ends, and waits until all have.
func (s *Server) Close() error {
	err := s.listener.Close()
	s.mu.Lock()
	s.closing = true
	for c := range s.conns {
		c.Evict(shutdownReason)
	}
	s.mu.Unlock()
	s.running.Wait()
	return err
}
