package runs

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// model is a Map beside the Go map that it must equal.
type model struct {
	Map[int]
	want map[uint64]int
}

func (m *model) put(r Range, v int) {
	m.Put(r, v)
	for x := r.Start; x < r.End; x++ {
		m.want[x] = v
	}
}

func (m *model) delete(t *rapid.T, r Range) {
	before := len(m.want)
	for x := r.Start; x < r.End; x++ {
		delete(m.want, x)
	}
	if got, want := m.Delete(r), uint64(before-len(m.want)); got != want {
		t.Fatalf("Delete(%v) removed %d, want %d", r, got, want)
	}
}

func (m *model) check(t *rapid.T, bounds Range) {
	want := maps.Clone(m.want)
	maps.DeleteFunc(want, func(x uint64, _ int) bool { return x < bounds.Start || x >= bounds.End })
	got, end := map[uint64]int{}, uint64(0)
	for run := range m.Within(bounds) {
		if run.Empty() || run.Start < end {
			t.Fatalf("run %v is empty or starts before %d", run, end)
		}
		for end = run.Start; end < run.End; end++ {
			got[end] = run.Value
		}
	}
	if !maps.Equal(got, want) || m.Len() != uint64(len(m.want)) {
		t.Fatalf("within %v: got %v of %d, want %v of %d", bounds, got, m.Len(), want, len(m.want))
	}
	for _, chunk := range m.chunks {
		if len(chunk) > maxChunk || len(chunk) == 0 && len(m.chunks) > 1 {
			t.Fatalf("one of %d chunks holds %d runs", len(m.chunks), len(chunk))
		}
	}
}

func (m *model) wander(t *rapid.T, span uint64) {
	draw := func(t *rapid.T) Range {
		return Of(rapid.Uint64Range(0, span).Draw(t, "start"), rapid.Uint64Range(0, span/2).Draw(t, "length"))
	}
	t.Repeat(map[string]func(*rapid.T){
		"put":    func(t *rapid.T) { m.put(draw(t), rapid.IntRange(0, 2).Draw(t, "value")) },
		"delete": func(t *rapid.T) { m.delete(t, draw(t)) },
		"read":   func(t *rapid.T) { m.check(t, draw(t)) },
	})
	m.check(t, Everything)
}

func TestMapMatchesGoMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { (&model{want: map[uint64]int{}}).wander(t, 30) })
}

func TestFragmentedMapMatchesGoMap(t *testing.T) {
	const span = 5 * maxChunk
	rapid.Check(t, func(t *rapid.T) {
		m := model{want: map[uint64]int{}}
		for _, x := range rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "order"), 0)).Perm(span) {
			m.put(Of(uint64(x), 1), x%3)
		}
		if len(m.chunks) < 5 {
			t.Fatalf("%d runs are in only %d chunks", span, len(m.chunks))
		}
		m.wander(t, span)
		for run := range m.All() { // iteration survives changes
			m.delete(t, run.Range)
		}
		if len(m.want) > 0 {
			t.Fatalf("iteration missed %v", m.want)
		}
	})
}

func TestSetMatchesGoMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Set
		want := map[uint64]bool{}
		for range 20 {
			r, overlaps := Of(rapid.Uint64Range(0, 60).Draw(t, "start"), rapid.Uint64Range(0, 5).Draw(t, "length")), false
			for x := r.Start; x < r.End; x++ {
				overlaps, want[x] = overlaps || want[x], true
			}
			if s.Overlaps(r) != overlaps {
				t.Fatalf("Overlaps(%v) should be %v", r, overlaps)
			}
			s.Add(r)
		}
		for run := range s.All() {
			if want[run.Start-1] || want[run.End] {
				t.Fatalf("run %v did not join its neighbour", run.Range)
			}
		}
		if s.Len() != uint64(len(want)) {
			t.Fatalf("Len is %d, want %d", s.Len(), len(want))
		}
	})
}

func TestCloneIsIndependent(t *testing.T) {
	var m Map[int]
	m.Put(Everything, 1)
	clone := m.Clone()
	m.Delete(Of(5, 5))
	if got := slices.Collect(clone.All()); !slices.Equal(got, []Run[int]{{1, Everything}}) || clone.Len() != math.MaxUint64 {
		t.Errorf("the clone became %v", got)
	}
}

func TestRangeCuts(t *testing.T) {
	r := Of(10, 5)
	for _, c := range []struct{ got, want Range }{
		{r.Prefix(2), Range{10, 12}},
		{r.Prefix(math.MaxUint64), r},
		{r.Clip(Range{12, 99}), Range{12, 15}},
		{r.Clip(Range{0, 3}), Range{10, 10}},
	} {
		if c.got != c.want {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
}
