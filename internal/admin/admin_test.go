package admin_test

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/internal/broker"
	"github.com/ferrymq/ferry/internal/server"
)

type fixture struct {
	*testing.T
	address, logFile string
	user, password   string
	header           []string // names and values in turn
}

func start(t *testing.T) fixture {
	t.Parallel()
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	storage := broker.Storage{Dir: filepath.Join(dir, "data"), Log: slog.New(slog.NewTextHandler(log, nil))}
	s, err := server.Start(server.Config{HTTP: "127.0.0.1:0", Broker: broker.Options{Storage: storage}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(s.Close(), log.Close()); err != nil {
			t.Error(err)
		}
	})
	return fixture{T: t, address: s.HTTP, logFile: log.Name(), user: "guest", password: "guest"}
}

func (f fixture) as(user, password string) fixture { f.user, f.password = user, password; return f }
func (f fixture) with(header ...string) fixture    { f.header = header; return f }

// want sends "METHOD PATH [BODY]", and checks the status and parts of the answer.
func (f fixture) want(call string, status int, parts ...string) string {
	f.Helper()
	words := strings.SplitN(call+" ", " ", 3)
	r, err := http.NewRequest(words[0], "http://"+f.address+words[1], strings.NewReader(words[2]))
	if err != nil {
		f.Fatal(err)
	}
	if f.user != "" {
		r.SetBasicAuth(f.user, f.password)
	}
	for i := 0; i < len(f.header); i += 2 {
		r.Header.Set(f.header[i], f.header[i+1])
	}
	r.Host, r.Close = r.Header.Get("Host"), true
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		f.Fatal(err)
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil || response.StatusCode != status {
		f.Errorf("%.80s: got %d %s (%v), want %d", call, response.StatusCode, body, err, status)
	}
	for _, part := range parts {
		if !strings.Contains(string(body), part) {
			f.Errorf("%.80s: got %s, want it to hold %s", call, body, part)
		}
	}
	return string(body)
}

const notFound = `{"error":"Object Not Found","reason":"Not Found"}`

func TestNamespaces(t *testing.T) {
	f := start(t)
	f.want("GET /api/vhosts/%2F", 200, `"name":"/"`, `"tags":[]`, `"default_queue_type":"classic"`, `"running"`)
	f.want("PUT /api/vhosts/a%2Fb%25", 201)
	f.want(`PUT /api/vhosts/a%2fb%25 {"description":"d","tags":"x, y","default_queue_type":"quorum","tracing":false}`, 204)
	f.with("If-None-Match", "*").want("PUT /api/vhosts/a%2Fb%25", 412)
	f.want("GET /api/vhosts/", 200, `"name":"a/b%"`, `"metadata":{"description":"d","tags":["x","y"],"default_queue_type":"quorum"}`)
	f.want("GET /api/vhosts/a%2Fb%25/permissions", 200, `[{"user":"guest","vhost":"a/b%","configure":".*","write":".*","read":".*"}]`)
	f.want("DELETE /api/vhosts/a%2Fb%25", 204)
	f.want("DELETE /api/vhosts/a%2Fb%25", 404, notFound)
	f.want("GET /api/vhosts/a%2Fb%25/permissions", 404, notFound)
}

func TestUsers(t *testing.T) {
	f := start(t)
	ann := f.as("ann", "one")
	f.want(`PUT /api/users/ann {"password":"one","tags":["management"]}`, 201)
	ann.want("GET /api/whoami", 200, `"name":"ann"`, `"tags":["management"]`)
	f.with("If-None-Match", "*").want(`PUT /api/users/ann {"password":"two","tags":""}`, 412)
	f.want(`PATCH /api/users/ann {"tags":"monitoring"}`, 204)
	ann.want("GET /api/whoami", 200, `"tags":["monitoring"]`)
	f.want(`PATCH /api/users/ann {"password":"two"}`, 204)
	ann.want("GET /api/whoami", 401)
	f.as("ann", "two").want("GET /api/whoami", 200, `"tags":["monitoring"]`)
	f.want(`PUT /api/users/ann {"tags":"monitoring"}`, 204)
	f.as("ann", "two").want("GET /api/whoami", 401)
	f.as("ann", "").want("GET /api/whoami", 401)
	f.want(`PATCH /api/users/nobody {"tags":""}`, 404)
	if list := f.want("GET /api/users/without-permissions", 200, `"ann"`); strings.Contains(list, "guest") {
		t.Errorf("guest has a permission, but is in %s", list)
	}
	f.want(`POST /api/users/bulk-delete {"users":["nobody","ann"]}`, 204)
	f.want("GET /api/users/ann", 404, notFound)
	f.want("DELETE /api/users/ann", 404, notFound)
}

func TestImportedHashWorksAndIsNeverShown(t *testing.T) {
	f := start(t)
	digest := sha256.Sum256([]byte("saltsecret"))
	hash := base64.StdEncoding.EncodeToString(append([]byte("salt"), digest[:]...))
	f.want(`PUT /api/users/old {"tags":"management","password_hash":"`+hash+`"}`, 201)
	f.as("old", "secret").want("GET /api/whoami", 200)
	for _, path := range []string{"/api/users", "/api/users/old", "/api/users/without-permissions"} {
		if body := f.want("GET "+path, 200, `"old"`); strings.Contains(body, hash) || strings.Contains(body, `"password_hash"`) {
			t.Errorf("%s shows a hash: %s", path, body)
		}
	}
}

func TestPermissions(t *testing.T) {
	f := start(t)
	const body, view = ` {"configure":"^c","write":"","read":".*"}`, `{"user":"ann","vhost":"/","configure":"^c","write":"","read":".*"}`
	f.want("PUT /api/permissions/%2F/ann"+body, 400, "vhost_or_user_not_found")
	f.want(`PUT /api/users/ann {"tags":""}`, 201)
	f.want("GET /api/users/ann/permissions", 200, "[]")
	f.want("PUT /api/permissions/%2F/ann"+body, 201)
	f.want("PUT /api/permissions/%2F/ann"+body, 204)
	for _, path := range []string{"permissions", "permissions/%2F/ann", "users/ann/permissions", "vhosts/%2F/permissions"} {
		f.want("GET /api/"+path, 200, view)
	}
	f.want("DELETE /api/permissions/%2F/ann", 204)
	f.want("DELETE /api/permissions/%2F/ann", 404, notFound)
	f.want("GET /api/permissions/%2F/ann", 404, notFound)
}

func TestBadRequestsChangeNothing(t *testing.T) {
	f := start(t)
	for call, reason := range map[string]string{
		`PUT /api/vhosts/v {`:                                                   "not_json",
		`PUT /api/vhosts/v []`:                                                  "JSON object",
		`PUT /api/vhosts/v {"description":1}`:                                   "description",
		`PUT /api/vhosts/v {"tracing":true}`:                                    "tracing",
		`PUT /api/vhosts/v {"protected_from_deletion":true}`:                    "protected_from_deletion",
		`PUT /api/vhosts/v {"default_queue_type":"stream"}`:                     "stream",
		`PUT /api/vhosts/v%0A`:                                                  "control characters",
		`PUT /api/users/u {"password":"p"}`:                                     "tags_not_present",
		`PUT /api/users/u {"tags":7}`:                                           "tags must",
		`PUT /api/users/u {"tags":"","password":"p","password_hash":"aGk="}`:    "both_password",
		`PUT /api/users/u {"tags":"","password_hash":"%"}`:                      "base64",
		`PUT /api/users/u {"tags":"","password_hash":"aGk="}`:                   "length",
		`PUT /api/users/u {"tags":"","limits":{"max-channels":1}}`:              "limits",
		`PUT /api/permissions/%2F/guest {"read":""}`:                            "{key_missing,configure},{key_missing,write}",
		`PUT /api/permissions/%2F/guest {"read":"(","write":"","configure":""}`: "invalid read pattern",
		`POST /api/users/bulk-delete {}`:                                        "key_missing",
		`GET /api/users?page=1`:                                                 "page",
	} {
		f.want(call, 400, `"error":"bad_request"`, reason)
	}
	f.want("PUT /api/vhosts/v "+strings.Repeat(" ", 1<<20), 413)
	f.want("POST /api/users", 405, `"error"`)
	f.want("GET /api/nothing", 404, notFound)
	f.want("GET /api/vhosts/v", 404)
	f.want("GET /api/users/u", 404)
	f.want("GET /api/permissions/%2F/guest", 200, `"read":".*"`)
}

func TestWhoGetsIn(t *testing.T) {
	f := start(t)
	f.as("", "").want("GET /api/whoami", 401)
	f.as("guest", "wrong").want("GET /api/whoami", 401, "Not_Authorized")
	f.as("nobody", "wrong").want("GET /api/whoami", 401, "Not_Authorized")
	f.as("", "").want("GET /debug/pprof/heap", 401)
	f.want("GET /debug/pprof/", 200, "goroutine")
	f.want("GET /debug/pprof/goroutine?debug=1", 200, "goroutine profile")
	f.want(`PUT /api/users/app {"password":"p","tags":"other"}`, 201)
	f.as("app", "p").want("GET /api/whoami", 401, "Not management user")
	for tag, visible := range map[string]string{"management": "[]\n", "policymaker": "[]\n", "monitoring": `"name":"/"`} {
		f.want(`PUT /api/users/`+tag+` {"password":"p","tags":"`+tag+`"}`, 201)
		f.as(tag, "p").want("GET /api/vhosts", 200, visible)
		for _, call := range []string{"GET /api/users", "PUT /api/vhosts/v", "DELETE /api/users/app", "GET /api/permissions", "GET /debug/pprof/"} {
			f.as(tag, "p").want(call, 401, "Not administrator user")
		}
	}
}

func TestWebPagesCannotDriveALocalBroker(t *testing.T) {
	f := start(t)
	f.with("Sec-Fetch-Site", "cross-site").want(`POST /api/users/bulk-delete {"users":["guest"]}`, 403)
	f.with("Origin", "http://page.example").want("PUT /api/vhosts/v", 403)
	f.with("Origin", "http://"+f.address).want("PUT /api/vhosts/v", 201)
	for host, status := range map[string]int{"page.example:15672": 401, "localhost.page.example": 401, "localhost:15672": 200, "[::1]:15672": 200} {
		f.with("Host", host).want("GET /api/users", status)
	}
	f.want(`PUT /api/users/ops {"password":"p","tags":"administrator"}`, 201)
	f.as("ops", "p").with("Host", "broker.example").want("GET /api/users", 200)
}

func TestChangesAreLogged(t *testing.T) {
	f := start(t)
	f.want("PUT /api/vhosts/v", 201)
	f.want(`PUT /api/users/ann {"password":"hunter2","tags":""}`, 201)
	f.want(`PUT /api/permissions/v/ann {"configure":"","write":"","read":""}`, 201)
	for _, path := range []string{"permissions/v/ann", "users/ann", "vhosts/v"} {
		f.want("DELETE /api/"+path, 204)
	}
	log, err := os.ReadFile(f.logFile)
	if err != nil || strings.Contains(string(log), "hunter2") {
		t.Errorf("the log is unreadable (%v), or holds the password:\n%s", err, log)
	}
	for _, change := range []string{"vhost set", "user set", "permission set", "permission revoked", "user deleted", "vhost deleted"} {
		if !strings.Contains(string(log), `msg="`+change+`" by=guest`) {
			t.Errorf("%q is not in the log:\n%s", change, log)
		}
	}
}
