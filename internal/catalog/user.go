package catalog

import (
	"maps"
	"slices"

	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/password"
	"github.com/ferrymq/ferry/internal/state"
)

// TagAdministrator lets a user manage users and namespaces.
const TagAdministrator = "administrator"

// User is an account.
type User struct {
	Name     string
	Password password.Hash
	Tags     []string `cbor:",omitempty"`
	// Permissions has an entry for each namespace that the user may enter.
	Permissions map[string]Permission `cbor:",omitempty"`
}

// IsAdministrator reports whether the user has the administrator tag.
func (u *User) IsAdministrator() bool { return slices.Contains(u.Tags, TagAdministrator) }

// Permission is three regular expressions over the names of queues and exchanges.
type Permission struct{ Configure, Write, Read string }

// FullPermission allows everything.
var FullPermission = Permission{".*", ".*", ".*"}

// User returns a user, or nil.
func (c *Catalog) User(name string) *User {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.users[name]
}

// Users lists the users by name.
func (c *Catalog) Users() []*User {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return sortedValues(c.users)
}

// AdminPasswordSet reports whether a PutUser has ever had FromOperator set.
func (c *Catalog) AdminPasswordSet() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.settings.AdminPasswordSet
}

// NoUser is the fault for a user that does not exist.
func NoUser(name string) error { return fault.New(fault.NotFound, "user %s not found", name) }

// PutUser creates a user or changes one. A nil field is left as it is.
type PutUser struct {
	Name     string
	Password *password.Hash
	Tags     *[]string
	// FromOperator marks the administrator that the node was started with.
	FromOperator bool `cbor:",omitempty"`
}

// PutUser applies the change.
func (c *Catalog) PutUser(change PutUser) (created bool, err error) { return run[bool](c, &change) }

func (*PutUser) op() byte { return opPutUser }

func (cmd *PutUser) apply(c *Catalog) (any, error) {
	user := User{Name: cmd.Name}
	old := c.users[cmd.Name]
	if old != nil {
		user = *old
	}
	if cmd.Password != nil {
		user.Password = *cmd.Password
	}
	if cmd.Tags != nil {
		user.Tags = *cmd.Tags
	}
	c.settings.AdminPasswordSet = c.settings.AdminPasswordSet || cmd.FromOperator
	c.putUser(&user)
	return old == nil, nil
}

func (c *Catalog) putUser(u *User) {
	c.users[u.Name] = u
	c.store(state.Users, []byte(u.Name), u)
}

// DeleteUser removes a user.
func (c *Catalog) DeleteUser(name string) error { return do(c, &deleteUser{name}) }

type deleteUser struct{ Name string }

func (*deleteUser) op() byte { return opDeleteUser }

func (cmd *deleteUser) apply(c *Catalog) (any, error) {
	if c.users[cmd.Name] == nil {
		return nil, NoUser(cmd.Name)
	}
	delete(c.users, cmd.Name)
	c.shard.Space.Delete(state.Users, []byte(cmd.Name))
	return nil, nil
}

// Grant sets a user's permission in a namespace, or with nil removes it. It
// reports whether the user had one there.
func (c *Catalog) Grant(user, namespace string, p *Permission) (had bool, err error) {
	return run[bool](c, &grant{user, namespace, p})
}

type grant struct {
	User, Namespace string
	Permission      *Permission
}

func (*grant) op() byte { return opGrant }

func (cmd *grant) apply(c *Catalog) (any, error) {
	user := c.users[cmd.User]
	if user == nil {
		return nil, NoUser(cmd.User)
	} else if c.namespaces[cmd.Namespace] == nil {
		return nil, NoNamespace(cmd.Namespace)
	}
	_, had := user.Permissions[cmd.Namespace]
	c.setPermission(user, cmd.Namespace, cmd.Permission)
	return had, nil
}

func (c *Catalog) setPermission(old *User, namespace string, p *Permission) {
	user := *old
	user.Permissions = map[string]Permission{}
	maps.Copy(user.Permissions, old.Permissions)
	delete(user.Permissions, namespace)
	if p != nil {
		user.Permissions[namespace] = *p
	}
	c.putUser(&user)
}
