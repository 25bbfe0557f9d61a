package route

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ferrymq/ferry/internal/field"
)

// checkAgainst binds, unbinds and matches at random, and compares each match
// with asking matches about every binding.
func checkAgainst(t *rapid.T, table Table[int], patterns, keys *rapid.Generator[string], matches func(pattern, key string) bool) map[int]string {
	bound, nextID := map[int]string{}, 0
	bind := func(t *rapid.T) {
		bound[nextID] = patterns.Draw(t, "pattern")
		table.Bind(nextID, bound[nextID], nil)
		nextID++
	}
	for range rapid.SampledFrom([]int{0, smallBag, 3 * smallBag}).Draw(t, "initial") {
		bind(t)
	}
	t.Repeat(map[string]func(*rapid.T){
		"bind": bind,
		"unbind": func(t *rapid.T) {
			if len(bound) == 0 {
				t.Skip("nothing is bound")
			}
			id := rapid.SampledFrom(slices.Sorted(maps.Keys(bound))).Draw(t, "binding")
			table.Unbind(id, bound[id])
			delete(bound, id)
		},
		"": func(t *rapid.T) {
			const foundEarlier = -1
			key, want := keys.Draw(t, "key"), []int{foundEarlier}
			for id, pattern := range bound {
				if matches(pattern, key) {
					want = append(want, id)
				}
			}
			got := table.Match([]int{foundEarlier}, []byte(key), nil)
			slices.Sort(got)
			if slices.Sort(want); !slices.Equal(got, want) {
				t.Fatalf("%q matched %v, want %v of %v", key, got, want, bound)
			}
		},
	})
	return bound
}

var plainKeys = rapid.SampledFrom([]string{"", "a", "#"})

func TestDirectMatchesEqualKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkAgainst(t, New[int](Direct), plainKeys, plainKeys, func(pattern, key string) bool { return pattern == key })
	})
}

func TestFanoutMatchesEverything(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkAgainst(t, New[int](Fanout), plainKeys, plainKeys, func(_, _ string) bool { return true })
	})
}

func TestUnknownTypeHasNoTable(t *testing.T) {
	if table := New[int]("x-unknown"); table != nil {
		t.Errorf("got a %T", table)
	}
}

func TestCheckBindingJudgesOnlyXMatch(t *testing.T) {
	for _, c := range []struct {
		kind  string
		mode  field.Value
		valid bool
	}{
		{Headers, field.String("any-with-x"), true},
		{Headers, field.String("some"), false},
		{Headers, field.Int(1), false},
		{Topic, field.String("some"), true},
	} {
		if err := CheckBinding(c.kind, field.Table{}.Append("x-match", c.mode)); (err == nil) != c.valid {
			t.Errorf("%s with x-match %s: got error %v", c.kind, c.mode, err)
		}
	}
}
