// Package runs keeps sets and maps of integers as runs of neighbours, so that a
// million messages in order cost as much as one.
//
// Runs are sorted, disjoint and never empty. They sit in chunks of bounded size,
// which keeps a change cheap however fragmented the map becomes.
package runs

import (
	"iter"
	"math"
	"slices"
)

// Range is the integers from Start up to, but not including, End.
type Range struct{ Start, End uint64 }

// Everything covers every integer that a Map can hold.
var Everything = Range{0, math.MaxUint64}

// Of returns the n integers from start.
func Of(start, n uint64) Range { return Range{start, start + n} }

// Len returns how many integers r covers.
func (r Range) Len() uint64 { return r.End - r.Start }

// Empty reports whether r covers nothing.
func (r Range) Empty() bool { return r.Start >= r.End }

// Clip returns the part of r inside bounds, which may be Empty.
func (r Range) Clip(bounds Range) Range {
	start := max(r.Start, bounds.Start)
	return Range{start, max(start, min(r.End, bounds.End))}
}

// Prefix returns the first n integers of r, or all if it has fewer.
func (r Range) Prefix(n uint64) Range { return Of(r.Start, min(n, r.Len())) }

// Run is a range whose integers all have one value.
type Run[V comparable] struct {
	Value V
	Range
}

const maxChunk = 128

// Map maps integers to values. The zero Map is empty.
type Map[V comparable] struct {
	chunks [][]Run[V] // none is empty, except a sole one kept for reuse
	size   uint64
}

// Len returns how many integers have a value.
func (m *Map[V]) Len() uint64 { return m.size }

// seek locates the first run that ends after x, or the place after the last run.
func (m *Map[V]) seek(x uint64) (chunk, index int) {
	for last := len(m.chunks) - 1; chunk < last; {
		mid := (chunk + last) / 2
		if c := m.chunks[mid]; c[len(c)-1].End > x {
			last = mid
		} else {
			chunk = mid + 1
		}
	}
	c := m.chunks[chunk]
	for end := len(c); index < end; {
		if mid := (index + end) / 2; c[mid].End > x {
			end = mid
		} else {
			index = mid + 1
		}
	}
	return chunk, index
}

// First returns the lowest run within bounds, clipped to them.
func (m *Map[V]) First(bounds Range) (Run[V], bool) {
	if m.size == 0 {
		return Run[V]{}, false
	}
	c, i := m.seek(bounds.Start)
	if i == len(m.chunks[c]) {
		return Run[V]{}, false
	}
	run := m.chunks[c][i]
	run.Range = run.Clip(bounds)
	return run, !run.Empty()
}

// Within yields the runs within bounds in order. The map may change meanwhile.
func (m *Map[V]) Within(bounds Range) iter.Seq[Run[V]] {
	return func(yield func(Run[V]) bool) {
		for run, ok := m.First(bounds); ok && yield(run); run, ok = m.First(bounds) {
			bounds.Start = run.End
		}
	}
}

// All yields every run in order.
func (m *Map[V]) All() iter.Seq[Run[V]] { return m.Within(Everything) }

// Put gives every integer in r the value v.
func (m *Map[V]) Put(r Range, v V) {
	if r.Empty() {
		return
	}
	m.Delete(r)
	m.size += r.Len()
	if m.chunks == nil {
		m.chunks = make([][]Run[V], 1)
	}
	c, i := m.seek(r.Start)
	chunk := m.chunks[c]
	joinsLeft := i > 0 && chunk[i-1].End == r.Start && chunk[i-1].Value == v
	joinsRight := i < len(chunk) && chunk[i].Start == r.End && chunk[i].Value == v
	switch {
	case joinsLeft && joinsRight:
		chunk[i-1].End = chunk[i].End
		m.remove(c, i)
	case joinsLeft:
		chunk[i-1].End = r.End
	case joinsRight:
		chunk[i].Start = r.Start
	default:
		m.insert(c, i, Run[V]{v, r})
	}
}

// Delete removes the integers in r and returns how many were present.
func (m *Map[V]) Delete(r Range) (removed uint64) {
	for m.size > 0 && !r.Empty() {
		c, i := m.seek(r.Start)
		if i == len(m.chunks[c]) || m.chunks[c][i].Start >= r.End {
			break
		}
		run := &m.chunks[c][i]
		gone := run.Clip(r)
		switch {
		case gone == run.Range:
			m.remove(c, i)
		case gone.Start == run.Start:
			run.Start = gone.End
		case gone.End == run.End:
			run.End = gone.Start
		default:
			right := Run[V]{run.Value, Range{gone.End, run.End}}
			run.End = gone.Start
			m.insert(c, i+1, right)
		}
		m.size -= gone.Len()
		removed += gone.Len()
		r.Start = gone.End
	}
	return removed
}

// Clone returns an independent copy.
func (m *Map[V]) Clone() Map[V] {
	chunks := slices.Clone(m.chunks)
	for i := range chunks {
		chunks[i] = slices.Clone(chunks[i])
	}
	return Map[V]{chunks, m.size}
}

func (m *Map[V]) insert(c, i int, run Run[V]) {
	chunk := slices.Insert(m.chunks[c], i, run)
	if len(chunk) > maxChunk {
		m.chunks = slices.Insert(m.chunks, c+1, slices.Clone(chunk[maxChunk/2:]))
		chunk = slices.Delete(chunk, maxChunk/2, len(chunk))
	}
	m.chunks[c] = chunk
}

func (m *Map[V]) remove(c, i int) {
	m.chunks[c] = slices.Delete(m.chunks[c], i, i+1)
	if len(m.chunks[c]) == 0 && len(m.chunks) > 1 {
		m.chunks = slices.Delete(m.chunks, c, c+1)
	}
}

// Set is a set of integers. The zero Set is empty.
type Set struct{ Map[struct{}] }

// Add adds the integers in r.
func (s *Set) Add(r Range) { s.Put(r, struct{}{}) }

// Overlaps reports whether any integer in r is present.
func (s *Set) Overlaps(r Range) bool {
	_, ok := s.First(r)
	return ok
}
