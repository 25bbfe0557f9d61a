package bench

import (
	"errors"
	"fmt"
	"math"
)

// result is what a run found. Counts and the peak RSS cover the whole run, and
// the rest the measured window. CPU is in cores.
type result struct {
	OK              bool     `json:"ok"`
	Error           string   `json:"error,omitempty"`
	Scenario        string   `json:"scenario"`
	Name            string   `json:"name"`
	Kept            bool     `json:"kept"`
	Seconds         float64  `json:"seconds"`
	ConsumedRate    float64  `json:"consumed_per_s"`
	PublishedRate   float64  `json:"published_per_s"` // of confirmed messages
	MBRate          float64  `json:"mb_per_s"`
	EndToEnd        *latency `json:"e2e_us,omitempty"`
	Confirm         *latency `json:"confirm_us,omitempty"`
	Published       int64    `json:"published"`
	Confirmed       int64    `json:"confirmed"`
	Consumed        int64    `json:"consumed"`
	Lost            int64    `json:"lost"`
	Duplicated      int64    `json:"duplicated"`
	OutOfOrder      int64    `json:"out_of_order"`
	Corrupt         int64    `json:"corrupt"`
	DriverCPU       float64  `json:"driver_cpu"`
	DriverCPUPerMsg float64  `json:"driver_cpu_us_per_msg"`
	BrokerCPU       float64  `json:"broker_cpu,omitempty"`
	BrokerCPUPerMsg float64  `json:"broker_cpu_us_per_msg,omitempty"`
	BrokerPeakRSS   float64  `json:"broker_peak_rss_mb,omitempty"`

	failure error
}

// newResult measures from the first sample to the last. Stopped is why the run
// ended early, if it did.
func newResult(l *ledger, first, last sample, peakRSS int64, stopped error) *result {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &result{
		Name:     l.plan.Name,
		EndToEnd: l.endToEnd.latency(), Confirm: l.confirmLatency.latency(),
		Published: l.published, Confirmed: l.confirmed, Consumed: l.unique + l.duplicated,
		Duplicated: l.duplicated, OutOfOrder: l.outOfOrder, Corrupt: l.corrupt,
		BrokerPeakRSS: ratio(float64(peakRSS), 1e6),
	}
	if !errors.Is(stopped, errInterrupted) { // or what is owed may just be on its way
		r.Lost = l.owed(l.counts)
	}
	r.setRates(l, first, last)
	r.judge(stopped)
	return r
}

func (r *result) setRates(l *ledger, first, last sample) {
	window := (last.at - first.at).Seconds()
	confirmWindow, consumeWindow := window, window
	if !l.plan.timed() {
		confirmWindow, consumeWindow = (l.lastConfirm - first.at).Seconds(), (l.lastDelivery - first.at).Seconds()
		window = max(confirmWindow, consumeWindow)
	}
	confirmed, consumed := float64(last.confirmed-first.confirmed), float64(last.unique-first.unique)
	r.Seconds = ratio(window, 1)
	r.PublishedRate = math.Round(ratio(confirmed, confirmWindow))
	r.ConsumedRate = math.Round(ratio(consumed, consumeWindow))

	// Costs are per delivery, or per confirm if there are none.
	messages := consumed
	r.MBRate = ratio(float64(last.bytes-first.bytes)/1e6, consumeWindow)
	if l.plan.fills() {
		messages = confirmed
		r.MBRate = ratio(confirmed*float64(l.plan.Size)/1e6, confirmWindow)
	}
	driver, broker := (last.driverCPU - first.driverCPU).Seconds(), (last.broker.cpu - first.broker.cpu).Seconds()
	r.DriverCPU, r.DriverCPUPerMsg = ratio(driver, window), ratio(driver*1e6, messages)
	r.BrokerCPU, r.BrokerCPUPerMsg = ratio(broker, window), ratio(broker*1e6, messages)
}

// judge names every cause of failure. Duplicates and reordering are not among
// them, since at-least-once delivery allows both.
func (r *result) judge(stopped error) {
	r.failure = stopped
	blame := func(n int64, what string) {
		switch {
		case n == 0:
		case r.failure == nil:
			r.failure = fmt.Errorf("%s %s", counted(n, "message"), what)
		default:
			r.failure = fmt.Errorf("%w; %s %s", r.failure, counted(n, "message"), what)
		}
	}
	blame(r.Corrupt, "arrived corrupt")
	blame(r.Lost, "lost (confirmed, but not delivered intact)")
	if r.OK = r.failure == nil; !r.OK {
		r.Error = r.failure.Error()
	}
}

// ratio is a/b to three decimals, or 0 where that has no meaning.
func ratio(a, b float64) float64 {
	if a <= 0 || b <= 0 {
		return 0
	}
	return math.Round(a/b*1e3) / 1e3
}
