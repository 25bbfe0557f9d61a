package route

import (
	"bytes"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/internal/field"
)

// topicNode is a trie of dot-separated words, in which * stands for one word and
// # for any number. Matching advances every live node a word at a time instead
// of backtracking, so no pattern can make it exponential.
type topicNode[B comparable] struct {
	words      map[string]*topicNode[B]
	star, hash *topicNode[B]
	isHash     bool
	bindings   bag[B]
}

func splitPattern(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func (n *topicNode[B]) child(word string) *topicNode[B] {
	switch word {
	case "*":
		return n.star
	case "#":
		return n.hash
	}
	return n.words[word]
}

func (n *topicNode[B]) setChild(word string, child *topicNode[B]) {
	switch {
	case word == "*":
		n.star = child
	case word == "#":
		n.hash = child
	case child == nil:
		delete(n.words, word)
	case n.words == nil:
		n.words = map[string]*topicNode[B]{word: child}
	default:
		n.words[word] = child
	}
}

func (n *topicNode[B]) Bind(binding B, key string, _ field.Table) {
	for _, word := range splitPattern(key) {
		if n.child(word) == nil {
			n.setChild(word, &topicNode[B]{isHash: word == "#"})
		}
		n = n.child(word)
	}
	n.bindings.add(binding)
}

func (n *topicNode[B]) Unbind(binding B, key string) { n.prune(binding, splitPattern(key)) }

// prune removes a binding and reports whether that left n useless.
func (n *topicNode[B]) prune(binding B, pattern []string) bool {
	if len(pattern) == 0 {
		n.bindings.remove(binding)
	} else if n.child(pattern[0]).prune(binding, pattern[1:]) {
		n.setChild(pattern[0], nil)
	}
	return len(n.bindings.items) == 0 && len(n.words) == 0 && n.star == nil && n.hash == nil
}

func (n *topicNode[B]) Match(found []B, key []byte, _ field.Table) []B {
	var space [2][8]*topicNode[B]
	live, next := n.enter(space[0][:0]), space[1][:0]
	for more := len(key) > 0; more && len(live) > 0; {
		var word []byte
		word, key, more = bytes.Cut(key, []byte{'.'})
		for _, node := range live {
			if node.isHash {
				next = node.enter(next)
			}
			next = node.star.enter(node.words[string(word)].enter(next))
		}
		live, next = next, live[:0]
	}
	for _, node := range live {
		found = append(found, node.bindings.items...)
	}
	return found
}

// enter adds n to the live nodes, with the # nodes that follow it on no word.
// Only a # node can be reached twice in one step.
func (n *topicNode[B]) enter(live []*topicNode[B]) []*topicNode[B] {
	for ; n != nil && (!n.isHash || !slices.Contains(live, n)); n = n.hash {
		live = append(live, n)
	}
	return live
}
