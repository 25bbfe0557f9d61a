package admin

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// audience is who may use a route.
type audience int

const (
	managers audience = iota // anyone with one of managementTags
	administrators
)

var managementTags = []string{"management", "policymaker", "monitoring", "administrator"}

// RabbitMQ spells the error in these two ways.
var (
	errLogin            = &refusal{http.StatusUnauthorized, "not_authorized", "Not_Authorized"}
	errNotManager       = &refusal{http.StatusUnauthorized, "not_authorised", "Not management user"}
	errNotAdministrator = &refusal{http.StatusUnauthorized, "not_authorised", "Not administrator user"}

	errGuestHost = &refusal{http.StatusUnauthorized, "not_authorised", "guest's default password works only at localhost or an IP address"}
	errCrossSite = &refusal{http.StatusForbidden, "forbidden", "a page from another site may not change the broker"}
)

func (a *api) guard(who audience, next func(http.ResponseWriter, *request)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, raw *http.Request) {
		r := &request{Request: raw, broker: a.broker}
		if err := a.admit(r, who); err != nil {
			a.answer(w, nil, err)
			return
		}
		r.log = a.log.With("by", r.user.Name, "from", r.RemoteAddr)
		next(w, r)
	})
}

func (a *api) admit(r *request, who audience) (err error) {
	if a.origins.Check(r.Request) != nil {
		return errCrossSite
	}
	name, secret, given := r.BasicAuth()
	if !given {
		return errLogin
	}
	// A page can pass for the same origin by pointing its own host name at this
	// machine, and it knows guest's password. The Host header gives it away.
	if name == "guest" && secret == "guest" && a.broker.GuestAllowed() && !isDirect(r.Host) {
		return errGuestHost
	}
	if r.user, err = a.broker.Login(name, secret); err != nil {
		a.log.Warn("HTTP login refused", "from", r.RemoteAddr, "cause", err)
		return errLogin
	} else if !slices.ContainsFunc(r.user.Tags, func(tag string) bool { return slices.Contains(managementTags, tag) }) {
		return errNotManager
	}
	if who == administrators {
		if r.admin, err = a.broker.Admin(r.user); err != nil {
			return errNotAdministrator
		}
	}
	return nil
}

// isDirect reports whether a Host header names this machine without help from DNS.
func isDirect(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err == nil || strings.EqualFold(name, "localhost")
}

func whoami(r *request) (any, error) {
	return map[string]any{"name": r.user.Name, "tags": tags(r.user.Tags), "is_internal_user": true}, nil
}
