package broker

import (
	"cmp"
	"fmt"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/field"
)

// Declaring a thing that exists succeeds only if the declaration is equivalent.

func sameExchange(received, current *catalog.Exchange) error {
	of := catalog.ExchangeName(current.Namespace, current.Name)
	return cmp.Or(
		sameProperty(of, "type", received.Type, current.Type),
		sameProperty(of, "durable", received.Durable, current.Durable),
		sameProperty(of, "auto_delete", received.AutoDelete, current.AutoDelete),
		sameProperty(of, "internal", received.Internal, current.Internal),
		sameArgument(of, catalog.AlternateArgument, received.Arguments, current.Arguments),
	)
}

func sameQueue(received *catalog.Queue, current *queue) error {
	of := current.resource()
	if received.Owner != current.Owner {
		return locked(of)
	}
	err := cmp.Or(
		sameProperty(of, "durable", received.Durable, current.Durable),
		sameProperty(of, "auto_delete", received.AutoDelete, current.AutoDelete),
	)
	for _, arg := range queueArguments {
		if arg.name != argQueueType {
			err = cmp.Or(err, sameArgument(of, arg.name, received.Arguments, current.Arguments))
		}
	}
	return cmp.Or(err, sameProperty(of, argQueueType, received.Type, current.Type))
}

func sameProperty[T comparable](of fault.Resource, name string, received, current T) error {
	if received == current {
		return nil
	}
	return inequivalent(of, name, fmt.Sprintf("'%v'", received), fmt.Sprintf("'%v'", current))
}

func sameArgument(of fault.Resource, name string, receivedArgs, currentArgs field.Table) error {
	received, current := receivedArgs.Get(name), currentArgs.Get(name)
	describe := func(v field.Value) string {
		switch {
		case !v.Present():
			return "none"
		case received.Present() && current.Present():
			return fmt.Sprintf("'%s'", v)
		}
		return fmt.Sprintf("the value '%s' of type '%s'", v, v.Type)
	}
	if received.Equal(current) {
		return nil
	}
	return inequivalent(of, name, describe(received), describe(current))
}

func inequivalent(of fault.Resource, name, received, current string) error {
	return fault.New(fault.Precondition, "inequivalent arg '%s' for %s: received %s but current is %s", name, of, received, current)
}

func locked(queue fault.Resource) error {
	return fault.New(fault.Locked, "cannot obtain exclusive access to locked %s. It could be originally declared on "+
		"another connection or the exclusive property value does not match that of the original declaration.", queue)
}
