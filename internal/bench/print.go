package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// saturated is the driver's CPU, in cores, above which it may be what was measured.
const saturated = 0.9

func (r *result) print(out io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(out).Encode(r)
	}
	_, err := io.WriteString(out, r.summary())
	return err
}

// summary is the result for people. It leaves out what the run did not measure.
func (r *result) summary() string {
	var text strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-12s%s\n", label, fmt.Sprintf(format, args...))
	}
	row("Scenario", "%s", r.Scenario)
	if r.Seconds == 0 && !r.OK {
		row("Measured", "nothing: the run ended too soon")
		return text.String()
	}
	row("Measured", "%.2f s, %.1f MB/s", r.Seconds, r.MBRate)
	if r.Published > 0 {
		row("Published", "%s msg/s (%s confirmed in all)", grouped(int64(r.PublishedRate)), grouped(r.Confirmed))
	}
	if r.Consumed > 0 {
		row("Consumed", "%s msg/s (%s in all)", grouped(int64(r.ConsumedRate)), grouped(r.Consumed))
	}
	if r.Confirm != nil {
		row("Confirm", "%s", r.Confirm)
	}
	if r.EndToEnd != nil {
		row("End to end", "%s", r.EndToEnd)
	}
	if r.Consumed+r.Lost+r.Corrupt > 0 {
		row("Checks", "%s lost, %s corrupt, %s duplicated, %s out of order",
			grouped(r.Lost), grouped(r.Corrupt), grouped(r.Duplicated), grouped(r.OutOfOrder))
	}
	if r.BrokerPeakRSS > 0 {
		row("Broker", "%.2f cores, %.2f µs a message, %.0f MB at its peak", r.BrokerCPU, r.BrokerCPUPerMsg, r.BrokerPeakRSS)
	}
	row("Driver", "%.2f cores, %.2f µs a message", r.DriverCPU, r.DriverCPUPerMsg)
	if r.DriverCPU > saturated {
		row("", "This command was busy enough to be the limit: the broker may be faster.")
	}
	if r.Kept {
		row("Kept", "the queues of --name %s", r.Name)
	}
	return text.String()
}

func (l *latency) String() string {
	return fmt.Sprintf("p50 %.2f ms, p99 %.2f ms, p99.9 %.2f ms", l.P50/1e3, l.P99/1e3, l.P999/1e3)
}

// describe gives the part of the scenario that every protocol shares.
func (p *plan) describe() string {
	if p.Drain {
		return counted(p.Consumers, "consumer") + " draining a backlog"
	}
	text := fmt.Sprintf("%s, %s, %s-byte messages",
		counted(p.Producers, "producer"), counted(p.Consumers, "consumer"), grouped(int64(p.Size)))
	if p.Rate > 0 {
		text += " at " + strconv.FormatFloat(p.Rate, 'f', -1, 64) + " msg/s"
	}
	return text
}

// counted writes "1 queue" or "1,000 queues".
func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return grouped(int64(n)) + " " + noun + "s"
}

// grouped writes a count with commas between its thousands.
func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
