package bench

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Int64Min(0), 1, 200).Draw(t, "values")
		var h histogram
		for _, v := range values {
			h.add(time.Duration(v), 1)
		}
		slices.Sort(values)
		for _, q := range []float64{.5, .99, .999} {
			want := float64(values[int(math.Ceil(q*float64(len(values))))-1])
			if got := float64(h.quantile(q)); math.Abs(got-want) > want/100 {
				t.Fatalf("quantile %v is %v, want %v", q, got, want)
			}
		}
	})
}

func TestLatencyIsWeightedAndInMicroseconds(t *testing.T) {
	var h histogram
	if got := h.latency(); got != nil {
		t.Fatalf("an empty histogram reports %v", got)
	}
	h.add(-time.Second, 600)
	h.add(2*time.Microsecond, 395)
	h.add(5*time.Microsecond, 5)
	if got, want := *h.latency(), (latency{0, 2, 5}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
