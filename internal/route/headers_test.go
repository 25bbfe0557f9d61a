package route

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ferrymq/ferry/internal/field"
)

// headerSet maps names to small numbers, of which void stands for a void value.
type headerSet map[string]int64

const void = 0

var headerSets = rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "x-c"}), rapid.Int64Range(void, 2))

func (h headerSet) table() (t field.Table) {
	for name, n := range h {
		if n == void {
			t = t.Append(name, field.Value{Type: field.TypeVoid})
		} else {
			t = t.Append(name, field.Int(n))
		}
	}
	return t
}

func (h headerSet) matches(mode string, have headerSet) bool {
	hits, misses := 0, 0
	for name, want := range h {
		switch got, present := have[name]; {
		case strings.HasPrefix(name, "x-") && !strings.HasSuffix(mode, "-with-x"):
		case present && (want == void || want == got):
			hits++
		default:
			misses++
		}
	}
	if strings.HasPrefix(mode, "any") {
		return hits > 0
	}
	return misses == 0
}

func TestHeadersMatchByMode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table, have := New[int](Headers), headerSet(headerSets.Draw(t, "message"))
		var want []int
		for id, mode := range []string{"", "all", "any", "all-with-x", "any-with-x"} {
			rule := headerSet(headerSets.Draw(t, "rule"))
			args := rule.table()
			if mode != "" {
				args = args.Append("x-match", field.String(mode))
			}
			table.Bind(id, "ignored", args)
			if rapid.IntRange(0, 4).Draw(t, "fate") == 4 {
				table.Unbind(id, "ignored")
			} else if rule.matches(mode, have) {
				want = append(want, id)
			}
		}
		got := table.Match(nil, nil, have.table())
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("matched %v, want %v", got, want)
		}
	})
}
