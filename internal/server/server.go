// Package server wires a broker to its listeners, and starts and stops the whole.
//
// Every port is bound before the data directory is opened, so a busy port changes
// nothing on disk, and /healthz answers while recovery runs. Stopping goes from
// the outside in: /readyz turns to 503, connections are told and drained, and the
// broker closes. /healthz answers until the end.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ferrymq/ferry/internal/admin"
	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/gateway/amqp"
)

// Config is what a server is started with.
type Config struct {
	// AMQP and HTTP are listen addresses. An empty one turns its listener off.
	AMQP, HTTP string
	Broker     broker.Options
}

// Server is a running node.
type Server struct {
	// AMQP and HTTP are the addresses that were bound, or "".
	AMQP, HTTP string
	Broker     *broker.Broker

	amqp *amqp.Server
	http *http.Server
	api  atomic.Pointer[http.Handler] // nil unless the node is ready
}

// Start returns once clients can connect.
func Start(cfg Config) (*Server, error) {
	log := cmp.Or(cfg.Broker.Storage.Log, slog.New(slog.DiscardHandler))
	s := &Server{}
	amqpListener, err := listen("AMQP", "--amqp", cfg.AMQP, &s.AMQP, &cfg.Broker.Access)
	if err != nil {
		return nil, err
	}
	httpListener, err := listen("HTTP", "--http", cfg.HTTP, &s.HTTP, &cfg.Broker.Access)
	if httpListener != nil {
		s.serveHTTP(httpListener, log)
	}
	if err == nil {
		s.Broker, err = broker.Open(cfg.Broker)
	}
	if err != nil {
		if amqpListener != nil {
			err = errors.Join(err, amqpListener.Close())
		}
		return nil, errors.Join(err, s.closeHTTP())
	}
	if amqpListener != nil {
		s.amqp = amqp.Serve(amqpListener, s.Broker, log)
	}
	s.api.Store(new(admin.New(s.Broker, log)))
	return s, nil
}

func listen(protocol, flag, address string, bound *string, access *broker.Access) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	l, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen for %s on %s: the port is in use. Stop the program that has it, or choose another with %s", protocol, address, flag)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen for %s on %q (%s takes HOST:PORT): %w", protocol, address, flag, err)
	}
	*bound = l.Addr().String()
	access.Exposed = access.Exposed || !l.Addr().(*net.TCPAddr).IP.IsLoopback()
	return l, nil
}

func (s *Server) serveHTTP(l net.Listener, log *slog.Logger) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", answerOK)
	mux.Handle("GET /readyz", s.whenReady(func(http.Handler) http.Handler { return http.HandlerFunc(answerOK) }))
	api := s.whenReady(func(api http.Handler) http.Handler { return api })
	mux.Handle("/api/", api)
	mux.Handle("/debug/pprof/", api)
	s.http = &http.Server{
		Handler: mux, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	go func() {
		if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the HTTP listener has stopped", "error", err)
		}
	}()
}

func answerOK(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }

func (s *Server) whenReady(next func(api http.Handler) http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api := s.api.Load()
		if api == nil || s.Broker.Err() != nil {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		next(*api).ServeHTTP(w, r)
	})
}

func (s *Server) closeHTTP() error {
	if s.http == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		return s.http.Close()
	}
	return nil
}

// Close stops the node. If the broker had stopped itself, it returns why.
func (s *Server) Close() error {
	s.api.Store(nil)
	s.Broker.BeginStop()
	var err error
	if s.amqp != nil {
		err = s.amqp.Close()
	}
	return errors.Join(s.Broker.Close(), err, s.closeHTTP())
}
