package broker

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/password"
)

// Guest is the name, and the password, of the user that a new broker has. A client
// with no credentials logs in with them.
const Guest = "guest"

const defaultAdmin = "admin"

// Access says who gets in at first.
//
// The well-known guest login works only on a broker that is plainly a local
// trial. The client's address is no test of that: behind a proxy on the same
// host, every client looks local.
type Access struct {
	// Exposed says that some listener is not on loopback.
	Exposed bool
	// AdminPassword, if set, is given to AdminUser at every start, and shuts guest out for good.
	AdminUser, AdminPassword string
	// Generated receives the login of an administrator made because nobody else could get in.
	Generated func(user, password string)
}

// GuestAllowed reports whether guest's well-known password is honoured.
func (b *Broker) GuestAllowed() bool { return !b.opts.Access.Exposed && !b.catalog.AdminPasswordSet() }

func (b *Broker) setUpAccess() error {
	err := b.catalog.Initialise(func() (catalog.User, error) {
		hash, err := password.New(Guest)
		return catalog.User{Name: Guest, Password: hash, Tags: []string{catalog.TagAdministrator}}, err
	})
	access := b.opts.Access
	name := cmp.Or(access.AdminUser, defaultAdmin)
	switch {
	case err != nil:
		return err
	case checkName("user", name) != nil:
		return fmt.Errorf("FERRY_ADMIN_USER: %w", checkName("user", name))
	case name == Guest && access.AdminPassword == Guest:
		return errors.New("the administrator cannot be guest with the password guest: choose another FERRY_ADMIN_PASSWORD")
	case access.AdminPassword != "":
		return b.putAdministrator(name, access.AdminPassword, true)
	case b.GuestAllowed() || slices.ContainsFunc(b.catalog.Users(), isRealAdministrator):
		return nil
	}
	// It takes over nobody's account, and is shown first, so that a crash cannot lose it.
	for n, base := 2, name; b.catalog.User(name) != nil; n++ {
		name = fmt.Sprint(base, n)
	}
	secret := rand.Text()
	if access.Generated != nil {
		access.Generated(name, secret)
	}
	return b.putAdministrator(name, secret, false)
}

func isRealAdministrator(u *User) bool {
	return u.IsAdministrator() && (u.Name != Guest || !u.Password.Matches(Guest))
}

func (b *Broker) putAdministrator(name, secret string, fromOperator bool) error {
	hash, err := password.New(secret)
	if err != nil {
		return err
	}
	tags := []string{catalog.TagAdministrator}
	old := b.catalog.User(name)
	if old != nil && old.IsAdministrator() {
		tags = old.Tags
	}
	_, err = b.catalog.PutUser(catalog.PutUser{Name: name, Password: &hash, Tags: &tags, FromOperator: fromOperator})
	// Only on becoming an administrator, so a permission that is narrowed later stays so.
	if err == nil && (old == nil || !old.IsAdministrator()) && b.catalog.Namespace(catalog.DefaultNamespace) != nil {
		_, err = b.catalog.Grant(name, catalog.DefaultNamespace, &catalog.FullPermission)
	}
	return err
}

// logins remembers the passwords that have passed, so that a client which
// reconnects often does not pay each time for a hash that is slow on purpose.
type logins struct {
	mu     sync.Mutex
	key    []byte
	passed map[string]login
}

type login struct {
	user   *User // a change to the user makes a new value, which ends the login
	digest []byte
}

// decoy makes an unknown user take as long to refuse as a wrong password.
var decoy = sync.OnceValue(func() *User {
	hash, _ := password.New(rand.Text()) // the zero hash serves too
	return &User{Password: hash}
})

// Login checks a password. Its error is for the log: a client must not learn
// which part was wrong.
func (b *Broker) Login(name, secret string) (*User, error) {
	user := b.catalog.User(name)
	switch {
	case name == Guest && secret == Guest && !b.GuestAllowed():
		return nil, fault.New(fault.Denied, "guest's default password works only while every listener is on loopback and FERRY_ADMIN_PASSWORD has never been set")
	case user == nil:
		decoy().Password.Matches(secret)
		return nil, fault.New(fault.Denied, "no user '%s'", name)
	case !b.logins.check(user, secret):
		return nil, fault.New(fault.Denied, "wrong password for user '%s'", name)
	}
	return user, nil
}

func (l *logins) check(user *User, secret string) bool {
	l.mu.Lock()
	if l.passed == nil {
		l.key, l.passed = []byte(rand.Text()), map[string]login{}
	}
	known, mac := l.passed[user.Name], hmac.New(sha256.New, l.key)
	l.mu.Unlock()
	mac.Write([]byte(secret))
	digest := mac.Sum(nil)
	if known.user == user && hmac.Equal(known.digest, digest) {
		return true
	} else if secret == "" || !user.Password.Matches(secret) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.passed[user.Name] = login{user, digest}
	return true
}

func (l *logins) forget(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.passed, name)
}
