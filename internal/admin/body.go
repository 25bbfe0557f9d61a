package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// decode reads the body into a struct. No body counts as an empty object. Unknown
// fields pass, as in RabbitMQ, because clients send back what they were given.
func (r *request) decode(into any) error {
	if len(bytes.TrimSpace(r.body)) == 0 {
		return nil
	}
	err := json.Unmarshal(r.body, into)
	if _, syntax := errors.AsType[*json.SyntaxError](err); syntax {
		return badRequest("not_json")
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return badRequest("the body must be a JSON object")
		}
		return badRequest("%s cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	return err
}

// onlyIfNew reports whether the client has asked not to replace anything.
func (r *request) onlyIfNew() bool { return r.Header.Get("If-None-Match") == "*" }

// tags is read from a list or a comma-separated string, and written as a list.
type tags []string

func (t tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

func (t *tags) UnmarshalJSON(data []byte) error {
	var text string
	var list []string
	if json.Unmarshal(data, &text) == nil {
		list = strings.Split(text, ",")
	} else if json.Unmarshal(data, &list) != nil {
		return badRequest("tags must be a list of strings, or one string with commas")
	}
	const most = 32
	for _, tag := range list {
		if tag = strings.TrimSpace(tag); tag != "" && !slices.Contains(*t, tag) {
			*t = append(*t, tag)
		}
		if len(*t) > most {
			return badRequest("there may be at most %d tags", most)
		}
	}
	return nil
}
