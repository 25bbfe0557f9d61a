package broker

import (
	"cmp"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/delivery"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/field"
)

// Queue is the declaration of a queue. With no name, the broker gives it one.
type Queue struct {
	Name                           string
	Durable, Exclusive, AutoDelete bool
	Arguments                      field.Table
}

// QueueInfo is a queue's name and size.
type QueueInfo struct {
	Name string
	delivery.Stats
}

// NewName returns a unique name with a prefix.
func NewName(prefix string) string { return prefix + rand.Text()[:22] }

// use calls f on the queue of that name. If the queue turns out to be on its way
// out, use waits until it is gone and looks again.
func (s *Session) use(name string, f func(*queue) error) error {
	for {
		declared := s.broker.catalog.Queue(s.namespace, name)
		if declared == nil {
			return s.queueName(name).Missing()
		}
		q, err := attached(declared), delivery.ErrClosed
		<-q.created
		if q.state != nil {
			err = f(q)
		}
		if !errors.Is(err, delivery.ErrClosed) {
			return err
		}
		select {
		case <-q.gone:
		case <-s.broker.node.Failed():
			return s.broker.node.Err()
		}
	}
}

// useOwn is use for what only the owner of an exclusive queue may do.
func (s *Session) useOwn(name string, f func(*queue) error) error {
	return s.use(name, func(q *queue) error {
		if err := s.checkOwner(q); err != nil {
			return err
		}
		return f(q)
	})
}

func (s *Session) checkOwner(q *queue) error {
	if q.Owner != 0 && q.Owner != s.id {
		return locked(q.resource())
	}
	return nil
}

// catchUp waits for what is already on its way to the queue, so that a client
// which looks just after another has sent, or rejected, finds the message.
func (s *Session) catchUp(q *queue) (waited bool, err error) {
	moved := s.broker.mover.catchUp()
	waited, err = q.machine.Shard().Drain()
	return moved || waited, err
}

func (s *Session) info(q *queue) (info QueueInfo, err error) {
	if _, err = s.catchUp(q); err == nil {
		info.Name = q.Name
		info.Stats, err = q.state.Stats()
	}
	return info, err
}

// DeclareQueue creates a queue, or checks that an equivalent one exists.
func (s *Session) DeclareQueue(spec Queue) (info QueueInfo, err error) {
	want := s.declaration(spec)
	if strings.HasPrefix(want.Name, ReplyQueue) {
		return s.InspectQueue(want.Name)
	} else if err := checkNewName(s.queueName(want.Name)); err != nil {
		return info, err
	} else if want.Name == "" {
		want.Name = NewName("amq.gen-")
	}
	if err := s.authorise(configure, s.queueName(want.Name)); err != nil {
		return info, err
	}
	for {
		err = s.use(want.Name, func(q *queue) error {
			if info, err = s.info(q); err != nil {
				return err
			}
			return sameQueue(&want, q)
		})
		if fault.KindOf(err) != fault.NotFound {
			return info, err
		}
		if err := cmp.Or(s.authoriseForwarding(s.queueName(want.Name), want.Arguments, argDeadLetterExchange), checkQueue(&want)); err != nil {
			return info, err
		}
		if created, err := s.create(want); created || err != nil {
			return QueueInfo{Name: want.Name}, err
		}
	}
}

func (s *Session) declaration(spec Queue) catalog.Queue {
	q := catalog.Queue{
		Namespace: s.namespace, Name: clean(spec.Name), Type: classic,
		Durable: spec.Durable && !spec.Exclusive, AutoDelete: spec.AutoDelete, Arguments: spec.Arguments,
	}
	if spec.Exclusive {
		q.Owner = s.id
	}
	if declared := spec.Arguments.Get(argQueueType); declared.Present() {
		q.Type = declared.String()
	} else if ns := s.broker.catalog.Namespace(s.namespace); ns != nil && q.Durable && !q.AutoDelete {
		q.Type = cmp.Or(ns.DefaultQueueType, classic)
	}
	return q
}

// create adds a queue, unless another session has just taken the name.
func (s *Session) create(want catalog.Queue) (created bool, err error) {
	declared, err := s.broker.catalog.DeclareQueue(want)
	if declared == nil {
		return false, err
	}
	q := attached(declared)
	<-q.created
	if q.state == nil {
		return true, s.broker.node.Err()
	}
	if q.Owner != 0 {
		s.adopt(q)
	}
	return true, nil
}

// adopt remembers an exclusive queue, and now and then forgets those that have gone.
func (s *Session) adopt(q *queue) {
	s.exclusive[q.ID] = q
	if n := len(s.exclusive); n&(n-1) != 0 {
		return
	}
	for id, owned := range s.exclusive {
		select {
		case <-owned.gone:
			delete(s.exclusive, id)
		default:
		}
	}
}

// InspectQueue returns the size of a queue that must exist.
func (s *Session) InspectQueue(name string) (info QueueInfo, err error) {
	if name == ReplyQueue {
		return QueueInfo{name, delivery.Stats{Consumers: 1}}, nil
	}
	err = s.use(clean(name), func(q *queue) error {
		if strings.HasPrefix(q.Name, ReplyQueue) {
			info = QueueInfo{q.Name, delivery.Stats{Consumers: 1}} // responders ask whether the caller is still there
			return nil
		}
		info, err = s.info(q)
		return cmp.Or(err, s.checkOwner(q))
	})
	return info, err
}

// PurgeQueue removes a queue's ready messages and returns how many.
func (s *Session) PurgeQueue(name string) (purged int, err error) {
	if err := s.authorise(read, s.queueName(name)); err != nil {
		return 0, err
	}
	err = s.useOwn(name, func(q *queue) error {
		if _, err = s.catchUp(q); err == nil {
			purged, err = q.state.Purge()
		}
		return err
	})
	return purged, err
}

// DeleteQueue removes a queue, if it exists, and returns how many messages were ready.
func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (ready int, err error) {
	name = clean(name)
	if err := s.authorise(configure, s.queueName(name)); err != nil {
		return 0, err
	}
	err = s.useOwn(name, func(q *queue) error {
		if _, err = s.catchUp(q); err != nil {
			return err
		}
		switch ready, err = q.state.Close(ifUnused, ifEmpty); {
		case errors.Is(err, delivery.ErrInUse):
			return fault.New(fault.Precondition, "%s in use", q.resource())
		case errors.Is(err, delivery.ErrNotEmpty):
			return fault.New(fault.Precondition, "%s not empty", q.resource())
		case err != nil:
			return err
		}
		return s.broker.removeClosed(q.state)
	})
	if fault.KindOf(err) == fault.NotFound {
		return 0, nil
	}
	return ready, err
}
