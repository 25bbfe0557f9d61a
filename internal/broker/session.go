package broker

import (
	"context"
	"errors"
	"regexp"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/delivery"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/shard"
	"github.com/ferrymq/ferry/internal/wake"
)

// Client is a gateway's side of a session. Its methods may be called from any
// goroutine, and must not block.
type Client interface {
	// Blocked says why the client's publishes are being held back, or "" once they flow again.
	Blocked(reason string)
	// Evict asks the gateway to close the connection.
	Evict(reason string)
}

// Session is one user's connection to one namespace. One goroutine calls it and
// everything made from it, except where a method says otherwise.
type Session struct {
	broker    *Broker
	client    Client
	ctx       context.Context
	id        uint64
	userName  string
	namespace string

	rights    rights
	exclusive map[uint64]*queue
	consumed  map[*shard.Shard]struct{}
	account   account
}

// Connect opens a session for a user who has logged in. Once ctx ends, the
// session no longer waits for room to publish.
func (b *Broker) Connect(ctx context.Context, user *User, namespace string, client Client) (*Session, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.catalog.Namespace(namespace) == nil {
		return nil, fault.New(fault.NotAllowed, "%v", catalog.NoNamespace(namespace))
	}
	s := &Session{
		broker: b, client: client, ctx: ctx, userName: user.Name, namespace: namespace,
		exclusive: map[uint64]*queue{}, consumed: map[*shard.Shard]struct{}{},
		account: account{client: client, changed: wake.New()},
	}
	if !s.currentRights().admitted {
		return nil, fault.New(fault.NotAllowed, "access to vhost '%s' refused for user '%s'", namespace, user.Name)
	}
	b.lastSession++
	s.id, b.sessions[s] = b.lastSession, struct{}{}
	return s, nil
}

func (b *Broker) evict(reason string, match func(*Session) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for s := range b.sessions {
		if match(s) {
			s.client.Evict(reason)
		}
	}
}

// Sync waits until the session's acknowledgements so far are durable.
func (s *Session) Sync() error {
	for shard := range s.consumed {
		if _, err := shard.Drain(); err != nil {
			return err
		}
	}
	return nil
}

// Close deletes the session's exclusive queues. Its consumers must have been released.
func (s *Session) Close() error {
	s.broker.mu.Lock()
	delete(s.broker.sessions, s)
	s.broker.mu.Unlock()
	var closed []*delivery.Queue
	for _, q := range s.exclusive {
		if _, err := q.state.Close(false, false); !errors.Is(err, delivery.ErrClosed) {
			closed = append(closed, q.state)
		}
	}
	clear(s.exclusive)
	return s.broker.removeClosed(closed...)
}

// right is one of the three things that a permission governs.
type right int

const (
	configure right = iota
	write
	read
)

func (r right) String() string { return [...]string{"configure", "write", "read"}[r] }

// rights is a user's permission in a namespace, compiled.
type rights struct {
	user     *catalog.User
	admitted bool
	patterns [3]*regexp.Regexp
}

// currentRights follows the catalog, so a change takes effect on open connections.
func (s *Session) currentRights() *rights {
	if user := s.broker.catalog.User(s.userName); user != s.rights.user {
		s.rights = rights{user: user}
		if user != nil {
			if permission, granted := user.Permissions[s.namespace]; granted {
				patterns, err := compile(permission)
				s.rights.admitted, s.rights.patterns = err == nil, patterns
			}
		}
	}
	return &s.rights
}

// compile leaves nil the patterns that match every name.
func compile(p catalog.Permission) (patterns [3]*regexp.Regexp, err error) {
	for i, pattern := range []string{configure: p.Configure, write: p.Write, read: p.Read} {
		if pattern == "" {
			pattern = "^$"
		}
		if pattern == ".*" {
			continue
		}
		if patterns[i], err = regexp.Compile(pattern); err != nil {
			return patterns, fault.New(fault.Precondition, "invalid %s pattern: %v", right(i), err)
		}
	}
	return patterns, nil
}

func (s *Session) authorise(r right, on fault.Resource) error {
	if on.Name == "" && on.Kind == "exchange" {
		on.Name = "amq.default"
	}
	if rights := s.currentRights(); rights.admitted && (rights.patterns[r] == nil || rights.patterns[r].MatchString(on.Name)) {
		return nil
	}
	return fault.New(fault.Denied, "%s access to %s refused for user '%s'", r, on, s.userName)
}

func (s *Session) queueName(name string) fault.Resource { return catalog.QueueName(s.namespace, name) }

func (s *Session) exchangeName(name string) fault.Resource {
	return catalog.ExchangeName(s.namespace, name)
}
