package bench

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func stamped(s stamp, size int) []byte {
	body := newFiller(size)
	s.put(body, size)
	return body
}

func TestStampRoundTripsThroughALongerFiller(t *testing.T) {
	reader := newFiller(1000)
	rapid.Check(t, func(t *rapid.T) {
		want := stamp{
			producer: rapid.IntRange(0, maxProducers).Draw(t, "producer"),
			seq:      rapid.Int64Range(0, 1<<48-1).Draw(t, "seq"),
			sent:     time.Duration(rapid.Int64Range(0, 1<<48-1).Draw(t, "sent")),
		}
		if got, intact := reader.verify(stamped(want, rapid.IntRange(stampSize, 1000).Draw(t, "size"))); !intact || got != want {
			t.Fatalf("read %+v (intact: %v), want %+v", got, intact, want)
		}
	})
}

func TestDamagedBodiesAreNoticed(t *testing.T) {
	reader, body := newFiller(100), stamped(stamp{3, 12345, time.Second}, 100)
	for bit := range len(body) * 8 {
		damaged := slices.Clone(body)
		damaged[bit/8] ^= 1 << (bit % 8)
		if _, intact := reader.verify(damaged); intact {
			t.Errorf("flipping bit %d went unnoticed", bit)
		}
	}
	for size := range len(body) {
		if _, intact := reader.verify(body[:size]); intact {
			t.Errorf("cutting to %d bytes went unnoticed", size)
		}
	}
	if _, intact := reader.verify(append(body, 0)); intact {
		t.Error("an extra byte went unnoticed")
	}
}
