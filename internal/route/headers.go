package route

import (
	"bytes"
	"fmt"

	"github.com/ferrymq/ferry/internal/field"
)

const matchArgument = "x-match"

var matchModes = map[string]struct{ any, withX bool }{
	"all": {}, "any": {any: true}, "all-with-x": {withX: true}, "any-with-x": {any: true, withX: true},
}

// CheckBinding reports whether args make a valid binding for an exchange type.
func CheckBinding(kind string, args field.Table) error {
	mode := args.Get(matchArgument)
	if kind != Headers || !mode.Present() {
		return nil
	}
	//nolint:staticcheck // The capitals are RabbitMQ's.
	if mode.Type != field.TypeString {
		return fmt.Errorf("Invalid x-match field type %s (value %s); expected longstr", mode.Type, mode)
	} else if _, known := matchModes[mode.String()]; !known {
		return fmt.Errorf("Invalid x-match field value <<%q>>; expected all, any, all-with-x, or any-with-x", mode)
	}
	return nil
}

type header struct {
	name  []byte
	value field.Value
}

type headerRule struct {
	any  bool
	want []header // a void value asks only that the header be present
}

func (r *headerRule) matches(have []header) bool {
	for i := range r.want {
		if r.want[i].isAmong(have) == r.any {
			return r.any
		}
	}
	return !r.any
}

func (h *header) isAmong(have []header) bool {
	for i := range have {
		if bytes.Equal(have[i].name, h.name) {
			return h.value.Type == field.TypeVoid || h.value.Equal(have[i].value)
		}
	}
	return false
}

type headers[B comparable] struct {
	rules map[B]*headerRule
	list  bag[ruled[B]]
}

type ruled[B comparable] struct {
	rule    *headerRule
	binding B
}

func (h *headers[B]) Bind(binding B, _ string, args field.Table) {
	mode := matchModes[string(args.Get(matchArgument).Data)]
	rule := &headerRule{any: mode.any}
	for name, value := range args.All() {
		if string(name) != matchArgument && (mode.withX || !bytes.HasPrefix(name, []byte("x-"))) {
			rule.want = append(rule.want, header{name, value})
		}
	}
	h.rules[binding] = rule
	h.list.add(ruled[B]{rule, binding})
}

func (h *headers[B]) Unbind(binding B, _ string) {
	h.list.remove(ruled[B]{h.rules[binding], binding})
	delete(h.rules, binding)
}

func (h *headers[B]) Match(found []B, _ []byte, table field.Table) []B {
	have := make([]header, 0, 16)
	for name, value := range table.All() {
		have = append(have, header{name, value})
	}
	for _, r := range h.list.items {
		if r.rule.matches(have) {
			found = append(found, r.binding)
		}
	}
	return found
}
