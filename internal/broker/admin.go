package broker

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/password"
)

// What an administrator manages. Treat the values as read-only.
type (
	// User is an account.
	User = catalog.User
	// Permission is what a user may do in one namespace.
	Permission = catalog.Permission
	// Namespace is an isolated set of exchanges and queues.
	Namespace = catalog.Namespace
)

// VisibleNamespaces lists the namespaces that a user may know of.
func (b *Broker) VisibleNamespaces(u *User) (visible []*Namespace) {
	for _, ns := range b.catalog.Namespaces() {
		if _, granted := u.Permissions[ns.Name]; granted || u.IsAdministrator() || slices.Contains(u.Tags, "monitoring") {
			visible = append(visible, ns)
		}
	}
	return visible
}

// Admin manages users, namespaces and permissions.
type Admin struct {
	broker *Broker
	name   string
}

// Admin returns the management API, if the user is an administrator.
func (b *Broker) Admin(u *User) (*Admin, error) {
	if !u.IsAdministrator() {
		return nil, fault.New(fault.Denied, "user '%s' is not an administrator", u.Name)
	}
	return &Admin{b, u.Name}, nil
}

func checkName(kind, name string) error {
	if name == "" || len(name) > math.MaxUint8 || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fault.New(fault.Precondition, "invalid %s name %q: it must be 1 to 255 bytes of text, without control characters", kind, name)
	}
	return nil
}

// Namespace returns a namespace.
func (a *Admin) Namespace(name string) (*Namespace, error) {
	if ns := a.broker.catalog.Namespace(name); ns != nil {
		return ns, nil
	}
	return nil, catalog.NoNamespace(name)
}

// PutNamespace creates a namespace, in which its maker may do everything, or
// replaces the description, tags and default queue type of one.
func (a *Admin) PutNamespace(ns Namespace) (created bool, err error) {
	if err := checkName("vhost", ns.Name); err != nil {
		return false, err
	} else if t := ns.DefaultQueueType; t != "" && t != classic && t != quorum {
		return false, fault.New(fault.Precondition, "unsupported default queue type '%s': use classic or quorum", t)
	}
	if created, err = a.broker.catalog.PutNamespace(ns); created {
		_, err = a.broker.catalog.Grant(a.name, ns.Name, &catalog.FullPermission)
	}
	return created, err
}

// DeleteNamespace removes a namespace with its messages, and closes its connections.
func (a *Admin) DeleteNamespace(name string) error {
	err := a.broker.catalog.DeleteNamespace(name)
	if err == nil {
		a.broker.evict("vhost '"+name+"' is deleted", func(s *Session) bool { return s.namespace == name })
	}
	return err
}

// Users lists the users by name.
func (a *Admin) Users() []*User { return a.broker.catalog.Users() }

// User returns a user.
func (a *Admin) User(name string) (*User, error) {
	if u := a.broker.catalog.User(name); u != nil {
		return u, nil
	}
	return nil, catalog.NoUser(name)
}

// PutUser creates or changes a user. A nil hash or tags is left as it is.
func (a *Admin) PutUser(name string, hash *password.Hash, tags *[]string) (created bool, err error) {
	if err := checkName("user", name); err != nil {
		return false, err
	}
	return a.broker.catalog.PutUser(catalog.PutUser{Name: name, Password: hash, Tags: tags})
}

// DeleteUser removes a user and closes that user's connections.
func (a *Admin) DeleteUser(name string) error {
	err := a.broker.catalog.DeleteUser(name)
	if err == nil {
		a.broker.logins.forget(name)
		a.broker.evict("user '"+name+"' is deleted", func(s *Session) bool { return s.userName == name })
	}
	return err
}

// Grant sets a user's permission in a namespace, and reports whether it is the first there.
func (a *Admin) Grant(user, namespace string, p Permission) (created bool, err error) {
	if _, err := compile(p); err != nil {
		return false, err
	}
	had, err := a.broker.catalog.Grant(user, namespace, &p)
	return !had, err
}

// Revoke shuts a user out of a namespace, and closes that user's connections to it.
func (a *Admin) Revoke(user, namespace string) error {
	had, err := a.broker.catalog.Grant(user, namespace, nil)
	if err != nil {
		return err
	} else if !had {
		return fault.New(fault.NotFound, "user %s has no permission in vhost %s", user, namespace)
	}
	a.broker.evict("access to vhost '"+namespace+"' is revoked", func(s *Session) bool {
		return s.userName == user && s.namespace == namespace
	})
	return nil
}
