package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/ferrymq/ferry/internal/fault"
)

// status is an answer without a body.
type status int

const noContent = status(http.StatusNoContent)

func stored(created bool) status {
	if created {
		return http.StatusCreated
	}
	return noContent
}

// refusal is an error as the client sees it.
type refusal struct {
	status int
	Code   string `json:"error"`
	Reason string `json:"reason"`
}

func (r *refusal) Error() string { return r.Reason }

var (
	errNotFound = &refusal{http.StatusNotFound, "Object Not Found", "Not Found"}
	errMethod   = &refusal{http.StatusMethodNotAllowed, "method_not_allowed", "Method Not Allowed"}
	errExists   = &refusal{http.StatusPreconditionFailed, "precondition_failed", "already exists"}
	errInternal = &refusal{http.StatusInternalServerError, "internal_server_error", "see the broker's log"}
)

func badRequest(format string, args ...any) *refusal {
	return &refusal{http.StatusBadRequest, "bad_request", fmt.Sprintf(format, args...)}
}

func unreadable(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return &refusal{http.StatusRequestEntityTooLarge, "bad_request", fmt.Sprintf("the body is larger than %d bytes", maxBody)}
	}
	return badRequest("cannot read the body: %v", err)
}

// refuse maps an error to its status, here and nowhere else.
func (a *api) refuse(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	switch fault.KindOf(err) {
	case fault.NotFound:
		return errNotFound
	case fault.Denied:
		return &refusal{http.StatusUnauthorized, "not_authorised", err.Error()}
	case fault.Stopped:
		return &refusal{http.StatusServiceUnavailable, "service_unavailable", err.Error()}
	case fault.Internal:
		a.log.Error("an HTTP request has failed", "error", err)
		return errInternal
	default:
		return badRequest("%v", err)
	}
}

func (a *api) answer(w http.ResponseWriter, result any, err error) {
	if err != nil {
		r := a.refuse(err)
		if r.status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Basic realm="Ferry"`)
		}
		writeJSON(w, r.status, r)
	} else if code, bare := result.(status); bare {
		w.WriteHeader(int(code))
	} else {
		writeJSON(w, http.StatusOK, result)
	}
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

// unrouted replaces the mux's plain-text 404 and 405 with the JSON that clients parse.
type unrouted struct{ http.ResponseWriter }

func (w unrouted) WriteHeader(code int) {
	r := errNotFound
	if code == errMethod.status {
		r = errMethod
	}
	writeJSON(w.ResponseWriter, r.status, r)
}

func (unrouted) Write(text []byte) (int, error) { return len(text), nil }
