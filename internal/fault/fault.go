// Package fault holds the errors that a client can cause. Each has a Kind,
// which a gateway maps to its own wire code, and a text meant for the user.
// Any other error is the broker's own failure.
package fault

import (
	"errors"
	"fmt"
	"strings"
)

// Kind classifies a fault.
type Kind uint8

// The kinds of fault.
const (
	Internal     Kind = iota // not the client's doing
	NotFound                 // the named thing does not exist
	Denied                   // the user may not do this
	Locked                   // another connection owns the thing
	Precondition             // the request is invalid, or conflicts with what exists
	Malformed                // the request cannot be decoded
	NotAllowed               // the client broke a rule that ends its session
	Stopped                  // the broker is shutting down
)

// Error is a refusal with a cause that the user can act on.
type Error struct {
	Kind Kind
	Text string
}

func (e *Error) Error() string { return e.Text }

// ErrStopped answers work that the broker can no longer take.
var ErrStopped = New(Stopped, "the broker is shutting down")

// New returns a fault with a formatted text.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

// KindOf returns err's kind, or Internal if it is not a fault.
func KindOf(err error) Kind {
	if f, ok := errors.AsType[*Error](err); ok {
		return f.Kind
	}
	return Internal
}

// Resource names a queue or an exchange in the words that RabbitMQ clients match on.
type Resource struct{ Kind, Name, Namespace string }

func (r Resource) String() string {
	return strings.ToValidUTF8(fmt.Sprintf("%s '%s' in vhost '%s'", r.Kind, r.Name, r.Namespace), "\uFFFD")
}

// Missing is the fault for a resource that does not exist.
func (r Resource) Missing() error { return New(NotFound, "no %s", r) }
