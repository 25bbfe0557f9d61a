// Package admin serves the management API, with RabbitMQ's paths, JSON shapes and
// status codes. It turns requests into calls on the broker and holds no broker logic.
//
// Every request is authenticated before its body is read, and bodies are bounded.
// No answer or log line carries a password or its hash. A field that Ferry knows
// but cannot honour is refused. Every change is logged with who made it.
package admin

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"net/url"
	"strings"
	"sync"

	"github.com/ferrymq/ferry/internal/broker"
)

const maxBody = 1 << 20

type api struct {
	broker  *broker.Broker
	log     *slog.Logger
	origins http.CrossOriginProtection
	// changing keeps what a handler has checked true until it has made its change.
	changing sync.Mutex
}

// request is a call by someone who has logged in.
type request struct {
	*http.Request
	broker *broker.Broker
	user   *broker.User
	admin  *broker.Admin // nil unless the route is for administrators
	body   []byte
	log    *slog.Logger
}

// A handler returns a value to send as JSON, or a bare status.
type handler func(*request) (any, error)

// New returns the handler of /api/ and /debug/pprof/.
func New(b *broker.Broker, log *slog.Logger) http.Handler {
	a, mux := &api{broker: b, log: log}, http.NewServeMux()
	for pattern, h := range map[string]handler{
		"GET /api/whoami": whoami,
		"GET /api/vhosts": listNamespaces,
	} {
		mux.Handle(pattern, a.endpoint(managers, h))
	}
	for pattern, h := range map[string]handler{
		"GET /api/vhosts/{vhost}":                getNamespace,
		"PUT /api/vhosts/{vhost}":                putNamespace,
		"DELETE /api/vhosts/{vhost}":             deleteNamespace,
		"GET /api/vhosts/{vhost}/permissions":    listNamespacePermissions,
		"GET /api/users":                         listUsers,
		"GET /api/users/without-permissions":     listUsersWithoutPermissions,
		"POST /api/users/bulk-delete":            deleteUsers,
		"GET /api/users/{user}":                  getUser,
		"PUT /api/users/{user}":                  putUser,
		"PATCH /api/users/{user}":                patchUser,
		"DELETE /api/users/{user}":               deleteUser,
		"GET /api/users/{user}/permissions":      listUserPermissions,
		"GET /api/permissions":                   listPermissions,
		"GET /api/permissions/{vhost}/{user}":    getPermission,
		"PUT /api/permissions/{vhost}/{user}":    putPermission,
		"DELETE /api/permissions/{vhost}/{user}": deletePermission,
	} {
		mux.Handle(pattern, a.endpoint(administrators, h))
	}
	for name, h := range map[string]http.HandlerFunc{
		"": pprof.Index, "cmdline": pprof.Cmdline, "profile": pprof.Profile, "symbol": pprof.Symbol, "trace": pprof.Trace,
	} {
		mux.Handle("/debug/pprof/"+name, a.guard(administrators, func(w http.ResponseWriter, r *request) { h(w, r.Request) }))
	}
	return router{mux}
}

// router matches on the path as it was sent, because the mux alone mistakes the
// default namespace, %2F, for a trailing slash. Handlers decode with request.name.
type router struct{ mux *http.ServeMux }

func (rt router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = r.Clone(r.Context())
	path := r.URL.EscapedPath()
	if strings.HasPrefix(path, "/api/") {
		path = strings.TrimSuffix(path, "/")
	}
	r.URL.Path, r.URL.RawPath = path, ""
	if _, pattern := rt.mux.Handler(r); pattern == "" {
		w = unrouted{w}
	}
	rt.mux.ServeHTTP(w, r)
}

// name returns a wildcard of the route, decoded.
func (r *request) name(wildcard string) string {
	name, _ := url.PathUnescape(r.PathValue(wildcard)) // the server has refused a bad escape
	return name
}

func (a *api) endpoint(who audience, h handler) http.Handler {
	return a.guard(who, func(w http.ResponseWriter, r *request) {
		var result any
		var err error
		if r.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
			err = unreadable(err)
		} else {
			result, err = a.call(h, r)
		}
		a.answer(w, result, err)
	})
}

func (a *api) call(h handler, r *request) (any, error) {
	if r.URL.Query().Has("page") {
		return nil, badRequest("this endpoint does not page its answer: leave out the page parameter")
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		a.changing.Lock()
		defer a.changing.Unlock()
	}
	return h(r)
}
