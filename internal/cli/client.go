package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

const (
	requestTimeout = 30 * time.Second
	maxAnswer      = 64 << 20
)

// login is the flags of every command that talks to a broker.
type login struct {
	URL  string `env:"FERRY_URL" default:"http://127.0.0.1:15672" name:"url" help:"The broker's HTTP address."`
	User string `env:"FERRY_USER" default:"guest" help:"Who to log in as. The password comes from $$FERRY_PASSWORD, and is guest by default."`
}

// AfterApply gives the selected command its client.
func (l *login) AfterApply(ctx context.Context, parsed *kong.Context) error {
	address := l.URL
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("--url must be the broker's HTTP address, such as http://127.0.0.1:15672")
	} else if u.User != nil {
		return errors.New("--url must not hold a login: use --user and FERRY_PASSWORD")
	}
	base := strings.TrimSuffix(strings.TrimSuffix(address, "/"), "/api")
	parsed.Bind(&client{ctx: ctx, base: base, user: l.User, password: cmp.Or(os.Getenv("FERRY_PASSWORD"), "guest")})
	return nil
}

// client calls the management API for the length of one command.
type client struct {
	ctx                  context.Context
	base, user, password string
}

// A redirect would turn a change into a GET, which then seems to have worked.
var httpClient = &http.Client{
	Timeout:       requestTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// resource is something that the API has a path for.
type resource struct {
	path    string
	missing string // what to say if it does not exist
}

// escape also hides dots, which a server would otherwise take for "." and "..".
func escape(name string) string { return strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }

// name is an argument that names something. An empty one would address the whole collection.
type name string

func (n *name) UnmarshalText(text []byte) error {
	if *n = name(text); *n == "" {
		return errors.New("a name cannot be empty")
	}
	return nil
}

var errExists = errors.New("it exists already")

func (c *client) get(r resource) (json.RawMessage, error) { return c.do(http.MethodGet, r, nil, nil) }

func (c *client) check(resources ...resource) error {
	for _, r := range resources {
		if _, err := c.get(r); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) change(method string, r resource, body any) error {
	_, err := c.do(method, r, body, nil)
	return err
}

// create returns errExists instead of replacing anything.
func (c *client) create(r resource, body any) error {
	_, err := c.do(http.MethodPut, r, body, http.Header{"If-None-Match": {"*"}})
	return err
}

func (c *client) do(method string, r resource, body any, header http.Header) (_ json.RawMessage, err error) {
	var content []byte
	if body != nil {
		if content, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(c.ctx, method, c.base+"/api/"+r.path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth(c.user, c.password)
	response, err := httpClient.Do(request)
	if c.ctx.Err() != nil && err != nil {
		return nil, errInterrupted
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach a broker at %s (%w): start one with ferry serve, or give its HTTP address with --url", c.base, errors.Unwrap(err))
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, fmt.Errorf("cannot read the answer from %s: %w", c.base, err)
	}
	if response.StatusCode/100 == 2 && (len(answer) == 0 || json.Valid(answer)) {
		return answer, nil
	}
	return nil, c.explain(response, answer, r)
}

// explain turns a status into a cause, and what to do about it.
func (c *client) explain(response *http.Response, answer []byte, r resource) error {
	var refusal struct{ Error, Reason string }
	switch code := response.StatusCode; {
	case code == http.StatusServiceUnavailable:
		return fmt.Errorf("the broker at %s is starting or stopping: try again shortly", c.base)
	case json.Unmarshal(answer, &refusal) != nil || refusal.Reason == "" || code == http.StatusNotFound && r.missing == "":
		return fmt.Errorf("%s answered %q, and not as Ferry's HTTP API does: check --url", c.base, response.Status)
	case code == http.StatusNotFound:
		return errors.New(r.missing)
	case code == http.StatusPreconditionFailed:
		return errExists
	case code != http.StatusUnauthorized:
		return errors.New(refusal.Reason)
	case refusal.Error != "not_authorized":
		return fmt.Errorf("user %q may not do this (%s): log in as an administrator with --user and FERRY_PASSWORD", c.user, refusal.Reason)
	case c.user == "guest" && c.password == "guest":
		return errors.New("this broker does not accept guest/guest: log in with --user (or FERRY_USER) and FERRY_PASSWORD")
	default:
		return fmt.Errorf("the broker refused the login of %q: check --user (or FERRY_USER) and FERRY_PASSWORD", c.user)
	}
}
