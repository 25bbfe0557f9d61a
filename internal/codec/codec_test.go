package codec

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestReaderReadsAllOrFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		numbers, data := rapid.SliceOf(rapid.Uint64()).Draw(t, "numbers"), rapid.SliceOf(rapid.Byte()).Draw(t, "data")
		encoded := AppendBytes(AppendUints(AppendUints(nil, uint64(len(numbers))), numbers...), data)
		for size := range len(encoded) + 1 {
			r := Reader{Rest: encoded[:size]}
			gotNumbers := make([]uint64, r.Count())
			for i := range gotNumbers {
				gotNumbers[i] = r.Uint()
			}
			gotData := r.Bytes()
			if size < len(encoded) {
				if !errors.Is(r.Err, ErrMalformed) {
					t.Fatalf("cut to %d bytes: got error %v", size, r.Err)
				}
			} else if r.Err != nil || r.More() || !slices.Equal(gotNumbers, numbers) || !bytes.Equal(gotData, data) {
				t.Fatalf("got %v and %x, leaving %+v", gotNumbers, gotData, r)
			}
		}
	})
}

func TestMarshalKeepsAnyBytesAndToleratesNewFields(t *testing.T) {
	type older struct{ Name string }
	type newer struct {
		Name  string
		Limit int64
	}
	rapid.Check(t, func(t *rapid.T) {
		want := newer{string(rapid.SliceOf(rapid.Byte()).Draw(t, "name")), rapid.Int64().Draw(t, "limit")}
		var same newer
		var old older
		if err := errors.Join(Unmarshal(Marshal(want), &same), Unmarshal(Marshal(want), &old)); err != nil || same != want || old.Name != want.Name {
			t.Fatalf("got %+v, %+v and error %v, want %+v", same, old, err, want)
		}
	})
}

// Whatever is stored must load again, however long its lists have grown.
func TestUnmarshalReadsLargeCollections(t *testing.T) {
	type stored struct {
		List []int
		Set  map[int]bool
	}
	const n = 150_000
	want, got := stored{make([]int, n), map[int]bool{}}, stored{}
	for i := range n {
		want.Set[i] = true
	}
	if err := Unmarshal(Marshal(want), &got); err != nil || len(got.List) != n || len(got.Set) != n {
		t.Errorf("got %d items, %d keys and error %v", len(got.List), len(got.Set), err)
	}
}

// FuzzReader makes the reads that script names.
func FuzzReader(f *testing.F) {
	f.Add([]byte{0, 1, 2}, AppendBytes(AppendUints(nil, 1<<40, 1), []byte("data")))
	f.Add([]byte{2, 0}, []byte(strings.Repeat("\xff", 11)))
	f.Fuzz(func(t *testing.T, script, b []byte) {
		r := Reader{Rest: b}
		for _, read := range script {
			before := r
			var got uint64
			switch read % 3 {
			case 0:
				got = r.Uint()
			case 1:
				if got = uint64(r.Count()); got > uint64(len(r.Rest)) {
					t.Fatalf("a count of %d with %d bytes left", got, len(r.Rest))
				}
			case 2:
				got = uint64(len(r.Bytes()))
			}
			if r.Err == nil && (before.Err != nil || len(r.Rest) >= len(before.Rest)) || r.Err != nil && (got != 0 || r.More()) {
				t.Fatalf("read %d took %+v to %+v and gave %d", read%3, before, r, got)
			}
		}
	})
}
