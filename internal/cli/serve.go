package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/server"
	"github.com/ferrymq/ferry/internal/version"
)

// failedCloseTimeout bounds the stop of a broker whose disk may never answer again.
const failedCloseTimeout = 5 * time.Second

type serve struct {
	Data           directory   `env:"FERRY_DATA" default:"./ferry-data" help:"Directory for everything that the broker stores."`
	AMQP           string      `env:"FERRY_AMQP" default:"127.0.0.1:5672" name:"amqp" help:"Address for AMQP 0-9-1 clients, or empty for none."`
	HTTP           string      `env:"FERRY_HTTP" default:"127.0.0.1:15672" name:"http" help:"Address for the HTTP API and health checks, or empty for none."`
	MaxMessageSize messageSize `env:"FERRY_MAX_MESSAGE_SIZE" default:"128MiB" help:"Largest message body, at most 512MiB."`
	DiskFreeLimit  diskLimit   `env:"FERRY_DISK_FREE_LIMIT" default:"256MiB" help:"Block publishers while the disk has less than this free, at least 32MiB."`
	LogLevel       logLevel    `env:"FERRY_LOG_LEVEL" default:"info" help:"One of debug, info, warn and error."`
	LogFormat      logFormat   `env:"FERRY_LOG_FORMAT" default:"text" help:"Either text or json."`
	Config         string      `env:"FERRY_CONFIG" placeholder:"FILE" help:"TOML file whose keys are the names of these flags."`
}

func (*serve) Help() string {
	return `A flag wins over its variable, and a variable over the file.

guest/guest can log in while every listener is on loopback and FERRY_ADMIN_PASSWORD has never been set. Otherwise the administrator is FERRY_ADMIN_USER (default admin) with FERRY_ADMIN_PASSWORD, or with a password that is made and printed once.

Examples:

  ferry serve
  ferry serve --config ferry.toml
  FERRY_ADMIN_PASSWORD=change-me ferry serve --amqp 0.0.0.0:5672 --data /var/lib/ferry`
}

func (cmd *serve) Run(ctx context.Context, c *console) error {
	setUpRuntime()
	log := cmd.logger(c.err)
	dir, err := filepath.Abs(string(cmd.Data))
	if err != nil {
		return err
	}
	access := broker.Access{
		AdminUser: os.Getenv("FERRY_ADMIN_USER"), AdminPassword: os.Getenv("FERRY_ADMIN_PASSWORD"),
		Generated: func(user, password string) { printGenerated(c.out, user, password) },
	}
	s, err := server.Start(server.Config{AMQP: cmd.AMQP, HTTP: cmd.HTTP, Broker: broker.Options{
		Storage: broker.Storage{Dir: dir, Log: log, DiskFreeLimit: uint64(cmd.DiskFreeLimit)},
		Access:  access, MaxMessageSize: int(cmd.MaxMessageSize),
	}})
	if _, onDisk := errors.AsType[*fs.PathError](err); onDisk && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)) {
		return fmt.Errorf("%w: make it writable for this user, or choose another directory with --data", err)
	} else if err != nil {
		return err
	}
	log.Info("ready", "version", version.String(), "amqp", s.AMQP, "http", s.HTTP, "data", dir)
	printBanner(c.out, s, dir, access)
	select {
	case <-ctx.Done():
		log.Info("stopping")
	case <-s.Broker.Failed():
	}
	return stop(s, log)
}

func (cmd *serve) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: cmd.LogLevel.Level}
	if cmd.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// stop waits as long as a healthy broker needs, but only briefly for one that has failed.
func stop(s *server.Server, log *slog.Logger) error {
	closed := make(chan error, 1)
	go func() { closed <- s.Close() }()
	select {
	case err := <-closed:
		if err == nil {
			log.Info("stopped")
		} else {
			log.Error("the broker has failed", "error", err)
		}
		return err
	case <-s.Broker.Failed():
	}
	log.Error("the broker has failed", "error", s.Broker.Err())
	select {
	case err := <-closed:
		log.Debug("closed after the failure", "error", err)
	case <-time.After(failedCloseTimeout):
	}
	return fmt.Errorf("the broker stopped itself: %w", s.Broker.Err())
}

// A broker keeps serving although nobody reads its output, so these two ignore write errors.

func printGenerated(out io.Writer, user, password string) {
	_, _ = fmt.Fprintf(out, "Ferry made an administrator, and shows its password only this once:\n  User      %s\n  Password  %s\n\n", user, password)
}

func printBanner(out io.Writer, s *server.Server, dir string, access broker.Access) {
	login := "an existing user (guest/guest is off; set FERRY_ADMIN_PASSWORD if you are locked out)"
	if access.AdminPassword != "" {
		login = cmp.Or(access.AdminUser, "admin") + ", with the password in FERRY_ADMIN_PASSWORD"
	} else if _, err := s.Broker.Login("guest", "guest"); err == nil {
		login = "guest / guest (only while every listener is on loopback)"
	} else if s.Broker.GuestAllowed() {
		login = "an existing user (guest was deleted or has a new password)"
	}
	address := func(scheme, bound string) string {
		if bound == "" {
			return "off"
		}
		return scheme + "://" + bound
	}
	_, _ = fmt.Fprintf(out, "Ferry %s is ready\n  AMQP   %s\n  HTTP   %s\n  Data   %s\n  Login  %s\n",
		version.String(), address("amqp", s.AMQP), address("http", s.HTTP), dir, login)
}
