package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxPassword = 4096

var errInterrupted = errors.New("interrupted")

// terminal returns the descriptor of standard input, if a person is there to answer.
func (c *console) terminal() (fd int, ok bool) {
	f, ok := c.in.(*os.File)
	if !ok {
		return 0, false
	}
	return int(f.Fd()), term.IsTerminal(int(f.Fd()))
}

// await lets a signal end a read, which itself cannot be cancelled.
func await(ctx context.Context, read func() ([]byte, error)) (string, error) {
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return string(text), err
	case <-ctx.Done():
		return "", errInterrupted
	}
}

// consent is the flag of a command that destroys something.
type consent struct {
	Yes bool `short:"y" help:"Do not ask for confirmation."`
}

func (f consent) ask(ctx context.Context, c *console, question string) error {
	if f.Yes {
		return nil
	} else if _, ok := c.terminal(); !ok {
		return errors.New("nothing was deleted, because there is no terminal to confirm on: add --yes")
	}
	if _, err := fmt.Fprintf(c.err, "%s [y/N] ", question); err != nil {
		return err
	}
	answer, err := await(ctx, func() ([]byte, error) { return bufio.NewReader(c.in).ReadBytes('\n') })
	if answer = strings.ToLower(strings.TrimSpace(answer)); err != nil || answer != "y" && answer != "yes" {
		return errors.New("nothing was deleted")
	}
	return nil
}

// newPassword is the flag of a command that sets a password.
type newPassword struct {
	PasswordStdin bool `help:"Read the new password from standard input instead of asking for it."`
}

func (f newPassword) read(ctx context.Context, c *console) (secret string, err error) {
	if f.PasswordStdin {
		secret, err = await(ctx, func() ([]byte, error) {
			return io.ReadAll(io.LimitReader(transform.NewReader(c.in, unicode.BOMOverride(transform.Nop)), 2*maxPassword))
		})
		secret = strings.TrimRight(secret, "\r\n")
	} else {
		secret, err = c.askPassword(ctx)
	}
	if err == nil && (secret == "" || len(secret) > maxPassword || strings.ContainsAny(secret, "\x00\r\n") || !utf8.ValidString(secret)) {
		err = fmt.Errorf("the password must be one line of UTF-8 text, 1 to %d bytes long", maxPassword)
	}
	return secret, err
}

func (c *console) askPassword(ctx context.Context) (_ string, err error) {
	fd, ok := c.terminal()
	if !ok {
		return "", errors.New("there is no terminal to ask for the password on: pipe it in, with --password-stdin")
	}
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, term.Restore(fd, state)) }() // an interrupted read leaves echo off
	var answers [2]string
	for i, prompt := range []string{"New password: ", "The same again: "} {
		if _, err := fmt.Fprint(c.err, prompt); err != nil {
			return "", err
		}
		answers[i], err = await(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
		if c.remark(""); err != nil {
			return "", err
		}
	}
	if answers[0] != answers[1] {
		return "", errors.New("the two passwords differ, so nothing was changed")
	}
	return answers[0], nil
}
