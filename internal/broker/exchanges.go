package broker

import (
	"cmp"
	"strings"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/route"
)

// Exchange is the declaration of an exchange.
type Exchange = catalog.Exchange

// Binding is a link from an exchange to a queue or to another exchange.
type Binding = catalog.Binding

const reservedPrefix = "amq."

var (
	errDefaultExchange = fault.New(fault.Denied, "operation not permitted on the default exchange")
	lineBreaks         = strings.NewReplacer("\r", "", "\n", "")
)

// clean removes line breaks from a name, as RabbitMQ does.
func clean(name string) string { return lineBreaks.Replace(name) }

func checkNewName(of fault.Resource) error {
	if strings.HasPrefix(of.Name, reservedPrefix) {
		return fault.New(fault.Denied, "%s name '%s' contains reserved prefix 'amq.*'", of.Kind, of.Name)
	}
	return nil
}

// authoriseForwarding checks an argument that sends a resource's messages on to an exchange.
func (s *Session) authoriseForwarding(from fault.Resource, args field.Table, argument string) error {
	to := args.Get(argument)
	if !to.Present() {
		return nil
	} else if to.Type != field.TypeString {
		return fault.New(fault.Precondition, "invalid type '%s' for arg '%s' in %s", to.Type, argument, from)
	}
	return cmp.Or(s.authorise(read, from), s.authorise(write, s.exchangeName(to.String())))
}

// DeclareExchange creates an exchange, or checks that an equivalent one exists.
func (s *Session) DeclareExchange(x Exchange) (err error) {
	x.Namespace, x.Name = s.namespace, clean(x.Name)
	name := s.exchangeName(x.Name)
	if route.New[int](x.Type) == nil {
		return fault.New(fault.Precondition, "unknown exchange type '%s'", x.Type)
	} else if x.Name == "" {
		return errDefaultExchange
	} else if err := s.authorise(configure, name); err != nil {
		return err
	}
	current := s.broker.catalog.Exchange(s.namespace, x.Name)
	if current == nil {
		if err := cmp.Or(checkNewName(name), s.authoriseForwarding(name, x.Arguments, catalog.AlternateArgument)); err != nil {
			return err
		}
		if current, err = s.broker.catalog.DeclareExchange(x); err != nil {
			return err
		}
	}
	return sameExchange(&x, current)
}

// CheckExchange reports whether an exchange exists.
func (s *Session) CheckExchange(name string) error {
	if name = clean(name); name == "" {
		return errDefaultExchange
	} else if s.broker.catalog.Exchange(s.namespace, name) == nil {
		return s.exchangeName(name).Missing()
	}
	return nil
}

// DeleteExchange removes an exchange, if it exists.
func (s *Session) DeleteExchange(name string, ifUnused bool) error {
	if name = clean(name); name == "" {
		return errDefaultExchange
	} else if strings.HasPrefix(name, reservedPrefix) {
		return fault.New(fault.Denied, "deletion of system %s not allowed", s.exchangeName(name))
	} else if err := s.authorise(configure, s.exchangeName(name)); err != nil {
		return err
	}
	return s.broker.catalog.DeleteExchange(s.namespace, name, ifUnused)
}

// Bind adds a binding, unless it exists.
func (s *Session) Bind(b Binding) error {
	if err := s.checkBinding(&b); err != nil {
		return err
	}
	return s.broker.catalog.Bind(b)
}

// Unbind removes a binding, if it exists.
func (s *Session) Unbind(b Binding) error {
	if err := s.checkBinding(&b); err != nil {
		return err
	}
	return s.broker.catalog.Unbind(b)
}

func (s *Session) checkBinding(b *Binding) error {
	b.Namespace, b.Source, b.Destination = s.namespace, clean(b.Source), clean(b.Destination)
	destination := s.queueName(b.Destination)
	if b.ToExchange {
		destination = s.exchangeName(b.Destination)
	}
	if err := s.authorise(write, destination); err != nil {
		return err
	} else if b.Source == "" || b.ToExchange && b.Destination == "" {
		return errDefaultExchange
	} else if err := s.authorise(read, s.exchangeName(b.Source)); err != nil {
		return err
	}
	if q := s.broker.catalog.Queue(s.namespace, b.Destination); q != nil && !b.ToExchange {
		return s.checkOwner(attached(q))
	}
	return nil
}
