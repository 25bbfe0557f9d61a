// Package cli is the ferry command.
//
// Standard output carries only a command's result. Logs, prompts and remarks go
// to standard error. Every command but serve is a client of a running broker, and
// none of them opens the data directory. No administrative command takes a
// password as a flag, where other users of the machine could read it.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/ferrymq/ferry/internal/bench"
	"github.com/ferrymq/ferry/internal/version"
)

// Exit codes other than success.
const (
	exitFailure = 1
	exitUsage   = 2
)

// signalEcho is how long repeats count as the first signal. A wrapper such as
// timeout signals both its child and the child's group, and means it once.
const signalEcho = 100 * time.Millisecond

type commands struct {
	Serve     serve             `cmd:"" help:"Run the broker."`
	User      userCommands      `cmd:"" help:"Manage users and their permissions."`
	Namespace namespaceCommands `cmd:"" help:"Manage namespaces, which AMQP calls virtual hosts."`
	Bench     struct {
		AMQP bench.AMQP `cmd:"" name:"amqp" help:"Measure an AMQP 0-9-1 broker."`
	} `cmd:"" help:"Measure Ferry or another broker."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

const description = `Ferry is a message broker for RabbitMQ clients.

Start one, with its data in ./ferry-data:

  ferry serve`

// Main runs the process's command line and returns its exit code. SIGINT or
// SIGTERM asks the command to stop, and a second signal ends the process at once.
func Main() int {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		first := time.Now()
		for range signals {
			if time.Since(first) > signalEcho {
				os.Exit(exitFailure)
			}
		}
	}()
	return run(ctx, os.Args[1:], &console{in: os.Stdin, out: os.Stdout, err: os.Stderr})
}

func run(ctx context.Context, args []string, c *console) int {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	helped := false
	parsed, err := newParser(
		kong.Writers(c.out, c.err), kong.Exit(func(int) { helped = true }),
		kong.Bind(c), kong.BindTo(ctx, (*context.Context)(nil)), kong.BindTo(c.out, (*io.Writer)(nil)),
	).Parse(args)
	if helped {
		return 0
	} else if err != nil {
		c.fail(err)
		if usage, ok := errors.AsType[*kong.ParseError](err); ok && usage.Context != nil && usage.Context.Selected() != nil {
			c.remark("See %s --help.", usage.Context.Selected().FullPath())
		}
		return exitUsage
	}
	if err := parsed.Run(); err != nil {
		c.fail(err)
		return exitFailure
	}
	return 0
}

func newParser(options ...kong.Option) *kong.Kong {
	return kong.Must(&commands{}, append(options,
		kong.Name("ferry"), kong.Description(description),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, WrapUpperBound: 100}),
	)...)
}

// fail prints an error as one line, although joined errors come as several.
func (c *console) fail(err error) {
	c.remark("ferry: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
}

type versionCommand struct{}

func (versionCommand) Run(out io.Writer) error {
	_, err := fmt.Fprintln(out, "ferry", version.String())
	return err
}
