package admin

import (
	"cmp"
	"encoding/base64"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/password"
)

// userView has no password_hash, not even an empty one: a client that sent that
// back would mean by it that the password is to be removed.
type userView struct {
	Name      string   `json:"name"`
	Tags      tags     `json:"tags"`
	Algorithm string   `json:"hashing_algorithm"`
	Limits    struct{} `json:"limits"`
}

func viewUser(u *broker.User) userView {
	return userView{Name: u.Name, Tags: u.Tags, Algorithm: cmp.Or(u.Password.Algorithm, password.RabbitSHA256)}
}

func viewUsers(r *request, keep func(*broker.User) bool) []userView {
	views := []userView{}
	for _, u := range r.admin.Users() {
		if keep(u) {
			views = append(views, viewUser(u))
		}
	}
	return views
}

func listUsers(r *request) (any, error) {
	return viewUsers(r, func(*broker.User) bool { return true }), nil
}

func listUsersWithoutPermissions(r *request) (any, error) {
	return viewUsers(r, func(u *broker.User) bool { return len(u.Permissions) == 0 }), nil
}

func getUser(r *request) (any, error) {
	u, err := r.admin.User(r.name("user"))
	if err != nil {
		return nil, err
	}
	return viewUser(u), nil
}

type userBody struct {
	Password  *string `json:"password"`
	Hash      *string `json:"password_hash"`
	Algorithm string  `json:"hashing_algorithm"`
	Tags      *tags   `json:"tags"`

	Limits      map[string]any `json:"limits"`
	Permissions map[string]any `json:"permissions"`
}

// readUser returns the password and the tags that the body sets, each nil if it does not.
func readUser(r *request) (*password.Hash, *tags, error) {
	var body userBody
	if err := r.decode(&body); err != nil {
		return nil, nil, err
	} else if len(body.Limits) > 0 {
		return nil, nil, badRequest("limits are not supported")
	} else if len(body.Permissions) > 0 {
		return nil, nil, badRequest("set permissions with PUT /api/permissions/{vhost}/{user}")
	} else if body.Password == nil && body.Hash == nil {
		return nil, body.Tags, nil
	}
	hash, err := body.hash()
	return &hash, body.Tags, err
}

func (b userBody) hash() (hash password.Hash, err error) {
	secret, encoded := *cmp.Or(b.Password, new("")), *cmp.Or(b.Hash, new(""))
	switch {
	case secret != "" && encoded != "":
		return hash, badRequest("both_password_and_password_hash_are_provided")
	case secret != "":
		return password.New(secret)
	case encoded == "":
		return hash, nil // no password matches it
	}
	salted, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return hash, badRequest("password_hash is not valid base64")
	}
	if hash, err = password.Import(cmp.Or(b.Algorithm, password.RabbitSHA256), salted); err != nil {
		return hash, badRequest("%v", err)
	}
	return hash, nil
}

// putUser replaces a user, so that, as in RabbitMQ, a body without a password removes it.
func putUser(r *request) (any, error) {
	hash, newTags, err := readUser(r)
	if err != nil {
		return nil, err
	} else if newTags == nil {
		return nil, badRequest("tags_not_present")
	} else if _, err := r.admin.User(r.name("user")); err == nil && r.onlyIfNew() {
		return nil, errExists
	}
	return storeUser(r, cmp.Or(hash, &password.Hash{}), newTags)
}

// patchUser changes only what the body names. It is Ferry's own: with RabbitMQ a
// client keeps a password by sending its hash back, and Ferry gives no hash out.
func patchUser(r *request) (any, error) {
	hash, newTags, err := readUser(r)
	if err != nil {
		return nil, err
	} else if hash == nil && newTags == nil {
		return nil, badRequest("nothing to change: give tags, password or password_hash")
	} else if _, err := r.admin.User(r.name("user")); err != nil {
		return nil, err
	}
	return storeUser(r, hash, newTags)
}

func storeUser(r *request, hash *password.Hash, newTags *tags) (any, error) {
	created, err := r.admin.PutUser(r.name("user"), hash, (*[]string)(newTags))
	if err != nil {
		return nil, err
	}
	log := r.log.With("user", r.name("user"), "created", created, "password_changed", hash != nil)
	if newTags != nil {
		log = log.With("tags", *newTags)
	}
	log.Info("user set")
	return stored(created), nil
}

func deleteUser(r *request) (any, error) { return noContent, removeUser(r, r.name("user")) }

func deleteUsers(r *request) (any, error) {
	var body struct {
		Users []string `json:"users"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	} else if body.Users == nil {
		return nil, badRequest("[{key_missing,users}]")
	}
	for _, name := range body.Users {
		if err := removeUser(r, name); err != nil && fault.KindOf(err) != fault.NotFound {
			return nil, err
		}
	}
	return noContent, nil
}

func removeUser(r *request, name string) error {
	err := r.admin.DeleteUser(name)
	if err == nil {
		r.log.Info("user deleted", "user", name)
	}
	return err
}
