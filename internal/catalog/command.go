package catalog

import (
	"fmt"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/shard"
)

// command is a change to the catalog. It is stored as its op and then its fields.
type command interface {
	op() byte
	apply(*Catalog) (any, error)
}

// The ops. These numbers are stored.
const (
	opInitialise = iota + 1
	opPutNamespace
	opDeleteNamespace
	opPutUser
	opDeleteUser
	opGrant
	opDeclareExchange
	opDeleteExchange
	opDeclareQueue
	opDeleteQueue
	opBind
	opDropLocalQueues
)

var commands = map[byte]func() command{
	opInitialise:      func() command { return new(initialise) },
	opPutNamespace:    func() command { return new(putNamespace) },
	opDeleteNamespace: func() command { return new(deleteNamespace) },
	opPutUser:         func() command { return new(PutUser) },
	opDeleteUser:      func() command { return new(deleteUser) },
	opGrant:           func() command { return new(grant) },
	opDeclareExchange: func() command { return new(declareExchange) },
	opDeleteExchange:  func() command { return new(deleteExchange) },
	opDeclareQueue:    func() command { return new(declareQueue) },
	opDeleteQueue:     func() command { return new(deleteQueues) },
	opBind:            func() command { return new(bind) },
	opDropLocalQueues: func() command { return new(dropLocalQueues) },
}

type reply struct {
	value any
	err   error
}

// Apply implements shard.Machine.
func (c *Catalog) Apply(stored shard.Command) (any, error) {
	newCommand := commands[stored.Data[0]]
	if newCommand == nil {
		return nil, fmt.Errorf("unknown catalog command %d", stored.Data[0])
	}
	cmd := newCommand()
	if err := codec.Unmarshal(stored.Data[1:], cmd); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version.Add(1)
	value, refusal := cmd.apply(c)
	return reply{value, refusal}, nil
}

// run commits a command and returns its result.
func run[T any](c *Catalog, cmd command) (value T, err error) {
	result, err := c.shard.Call(append([]byte{cmd.op()}, codec.Marshal(cmd)...))
	if err != nil {
		return value, err
	}
	r := result.(reply)
	value, _ = r.value.(T)
	return value, r.err
}

func do(c *Catalog, cmd command) error {
	_, err := run[any](c, cmd)
	return err
}
