package route

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// wordsMatch is the definition of a topic match, at exponential cost.
func wordsMatch(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return wordsMatch(pattern[1:], key) || len(key) > 0 && wordsMatch(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && wordsMatch(pattern[1:], key[1:])
}

func topicMatches(pattern, key string) bool {
	words := func(s string) []string {
		if s == "" {
			return nil
		}
		return strings.Split(s, ".")
	}
	return wordsMatch(words(pattern), words(key))
}

func dotted(words ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(words), 0, 5), func(w []string) string { return strings.Join(w, ".") })
}

func TestTopicMatchesRecursiveDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		root := &topicNode[int]{}
		bound := checkAgainst(t, root, dotted("#", "*", "a", "b", "", "a*"), dotted("a", "b", "", "*", "#"), topicMatches)
		for id, pattern := range bound {
			root.Unbind(id, pattern)
		}
		if len(root.words) > 0 || root.star != nil || root.hash != nil {
			t.Fatalf("unbinding everything left %+v", root)
		}
	})
}

// A backtracking matcher would try some 10^50 splits of these keys.
func TestHashesDoNotMultiplyWork(t *testing.T) {
	table := New[int](Topic)
	table.Bind(0, strings.Repeat("#.", 120)+"z", nil)
	table.Bind(1, strings.Repeat("#.a.", 60)+"z", nil)
	table.Bind(2, strings.Repeat("#.*.", 60)+"z", nil)
	for last, want := range map[string][]int{"z": {0, 1, 2}, "y": nil} {
		got := table.Match(nil, []byte(strings.Repeat("a.", 120)+last), nil)
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("a key ending in %s matched %v, want %v", last, got, want)
		}
	}
}

func BenchmarkTopicMatch(b *testing.B) {
	for _, others := range []int{0, 100_000} {
		b.Run(fmt.Sprintf("nonmatching=%d", others), func(b *testing.B) {
			shapes := []string{"orders.eu.%d", "orders.%d.*", "*.%d.#", "#.%d"}
			table := New[int](Topic)
			table.Bind(-1, "orders.*.created", nil)
			for i := range others {
				table.Bind(i, fmt.Sprintf(shapes[i%len(shapes)], i), nil)
			}
			key, found := []byte("orders.eu.created"), []int{}
			b.ReportAllocs()
			for b.Loop() {
				found = table.Match(found[:0], key, nil)
			}
			if !slices.Equal(found, []int{-1}) {
				b.Fatalf("matched %v", found)
			}
		})
	}
}
