package bench

import (
	"math/bits"
	"time"
)

// histogram counts durations in 64 buckets per power of two: under 1% error.
type histogram struct {
	buckets [64 * 64]int64
	total   int64
}

func (h *histogram) add(d time.Duration, n int) {
	v := uint64(max(d, 0))
	shift := max(bits.Len64(v)-7, 0)
	h.buckets[shift*64+int(v>>shift)] += int64(n)
	h.total += int64(n)
}

// quantile returns the middle of the bucket that holds the q-th quantile.
func (h *histogram) quantile(q float64) time.Duration {
	i := 0
	for sum := h.buckets[0]; float64(sum) < q*float64(h.total); sum += h.buckets[i] {
		i++
	}
	shift := max(i/64-1, 0)
	return time.Duration(i-shift*64)<<shift + 1<<shift/2
}

// latency is in microseconds.
type latency struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99.9"`
}

// latency returns nil if nothing was added.
func (h *histogram) latency() *latency {
	if h.total == 0 {
		return nil
	}
	micros := func(q float64) float64 { return float64(h.quantile(q)/100) / 10 }
	return &latency{micros(.5), micros(.99), micros(.999)}
}
