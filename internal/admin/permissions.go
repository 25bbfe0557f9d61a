package admin

import (
	"maps"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/fault"
)

type permissionView struct {
	User      string `json:"user"`
	Namespace string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// viewPermissions lists what the users may do in one namespace, or with "" in all.
func viewPermissions(namespace string, users ...*broker.User) []permissionView {
	views := []permissionView{}
	for _, u := range users {
		for _, name := range slices.Sorted(maps.Keys(u.Permissions)) {
			if p := u.Permissions[name]; namespace == "" || name == namespace {
				views = append(views, permissionView{u.Name, name, p.Configure, p.Write, p.Read})
			}
		}
	}
	return views
}

func listPermissions(r *request) (any, error) { return viewPermissions("", r.admin.Users()...), nil }

func listNamespacePermissions(r *request) (any, error) {
	ns, err := r.admin.Namespace(r.name("vhost"))
	if err != nil {
		return nil, err
	}
	return viewPermissions(ns.Name, r.admin.Users()...), nil
}

func listUserPermissions(r *request) (any, error) {
	u, err := r.admin.User(r.name("user"))
	if err != nil {
		return nil, err
	}
	return viewPermissions("", u), nil
}

func getPermission(r *request) (any, error) {
	u, err := r.admin.User(r.name("user"))
	if err != nil {
		return nil, err
	} else if views := viewPermissions(r.name("vhost"), u); len(views) == 1 {
		return views[0], nil
	}
	return nil, errNotFound
}

func readPermission(r *request) (p broker.Permission, err error) {
	var body struct{ Configure, Write, Read *string }
	if err := r.decode(&body); err != nil {
		return p, err
	}
	var missing []string
	need := func(key string, pattern *string) string {
		if pattern == nil {
			missing = append(missing, "{key_missing,"+key+"}")
			return ""
		}
		return *pattern
	}
	p = broker.Permission{Configure: need("configure", body.Configure), Write: need("write", body.Write), Read: need("read", body.Read)}
	if missing != nil {
		return p, badRequest("[%s]", strings.Join(missing, ","))
	}
	return p, nil
}

func putPermission(r *request) (any, error) {
	p, err := readPermission(r)
	if err != nil {
		return nil, err
	}
	user, namespace := r.name("user"), r.name("vhost")
	created, err := r.admin.Grant(user, namespace, p)
	if fault.KindOf(err) == fault.NotFound {
		return nil, badRequest("vhost_or_user_not_found")
	} else if err == nil {
		r.log.Info("permission set", "user", user, "vhost", namespace, "configure", p.Configure, "write", p.Write, "read", p.Read)
	}
	return stored(created), err
}

func deletePermission(r *request) (any, error) {
	user, namespace := r.name("user"), r.name("vhost")
	err := r.admin.Revoke(user, namespace)
	if err == nil {
		r.log.Info("permission revoked", "user", user, "vhost", namespace)
	}
	return noContent, err
}
