package amqp

import (
	"errors"
	"fmt"

	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/gateway/amqp/wire"
)

// exception is an error that the client is told of, by closing its channel or,
// for some codes, its connection.
type exception struct {
	code   wire.Code
	text   string
	method wire.Method // the one to blame, if any
}

func (e *exception) Error() string { return e.code.String() + " - " + e.text }

func refuse(code wire.Code, format string, args ...any) *exception {
	return &exception{code: code, text: fmt.Sprintf(format, args...)}
}

var faultCodes = map[fault.Kind]wire.Code{
	fault.Internal:     wire.InternalError,
	fault.NotFound:     wire.NotFound,
	fault.Denied:       wire.AccessRefused,
	fault.Locked:       wire.ResourceLocked,
	fault.Precondition: wire.PreconditionFailed,
	fault.Malformed:    wire.FrameError,
	fault.NotAllowed:   wire.NotAllowed,
	fault.Stopped:      wire.ConnectionForced,
}

// blame turns any error from handling a method into an exception.
func blame(m wire.Method, err error) *exception {
	e, ok := errors.AsType[*exception](err)
	if !ok {
		return &exception{faultCodes[fault.KindOf(err)], err.Error(), m}
	}
	return &exception{e.code, e.text, m}
}

// complete reports whether a method's arguments were well formed.
func complete(args *wire.Args) error {
	if err := args.Done(); err != nil {
		return refuse(wire.FrameError, "%v", err)
	}
	return nil
}

// closeArgs returns the arguments of channel.close and connection.close.
func (e *exception) closeArgs() []any { return []any{uint16(e.code), e.Error(), uint32(e.method)} }
