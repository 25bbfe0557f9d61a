package message

import (
	"slices"

	"github.com/ferrymq/ferry/internal/field"
)

const (
	deathsHeader = "x-death"

	// ReasonRejected is the one cause of death that a consumer chooses.
	ReasonRejected = "rejected"
)

// The headers that repeat the exchange, queue and reason of the first and the last death.
var (
	firstDeath = []string{"x-first-death-exchange", "x-first-death-queue", "x-first-death-reason"}
	lastDeath  = []string{"x-last-death-exchange", "x-last-death-queue", "x-last-death-reason"}

	renewedByDeath = append([]string{deathsHeader}, lastDeath...)
	allOfDeath     = slices.Concat(renewedByDeath, firstDeath)
)

// Death is one removal of a message from a queue.
type Death struct {
	Queue, Reason string
	Time          int64 // seconds since 1970
}

// RecordDeath adds d to the history in p, the properties of the message in e.
// The history has one entry for each queue and reason, the latest first.
func (p *Properties) RecordDeath(e Envelope, d Death) {
	old := p.Headers()
	var latest field.Table
	var earlier field.Array
	for v := range old.Get(deathsHeader).Array().All() {
		if entry := v.Table(); latest == nil && says(entry, "queue", d.Queue) && says(entry, "reason", d.Reason) {
			count, _ := entry.Get("count").Int()
			latest = entry.With("count", field.Int(count+1))
		} else {
			earlier = earlier.Append(v)
		}
	}
	if latest == nil {
		latest = p.newDeath(e, d)
	}
	history := append(make(field.Array, 0, len(latest)+len(earlier)+8).Append(latest.Value()), earlier...)
	headers := slices.Grow(old.Without(renewedByDeath...), 2*len(history)+256).Append(deathsHeader, history.Value())
	if !old.Get(firstDeath[0]).Present() {
		headers = summarise(headers, firstDeath, e, d)
	}
	p.Set(Headers, summarise(headers, lastDeath, e, d))
	p.Clear(Expiration) // or it would expire again wherever it goes
}

// ForgetDeaths drops the history from the headers.
func (p *Properties) ForgetDeaths() { p.Set(Headers, p.Headers().Without(allOfDeath...)) }

func (p *Properties) newDeath(e Envelope, d Death) field.Table {
	keys := field.Array{}.Append(field.String(e.RoutingKey()))
	for _, key := range AppendKeys(nil, p.Headers().Get(HeaderCC).Array()) {
		keys = keys.Append(field.String(key))
	}
	entry := make(field.Table, 0, 256)
	if p.Has(Expiration) {
		entry = entry.Append("original-expiration", field.String(p.Get(Expiration)))
	}
	return entry.
		Append("count", field.Int(1)).
		Append("reason", field.String(d.Reason)).
		Append("queue", field.String(d.Queue)).
		Append("time", field.Timestamp(d.Time)).
		Append("exchange", field.String(e.Exchange())).
		Append("routing-keys", keys.Value())
}

func summarise(headers field.Table, names []string, e Envelope, d Death) field.Table {
	return headers.
		Append(names[0], field.String(e.Exchange())).
		Append(names[1], field.String(d.Queue)).
		Append(names[2], field.String(d.Reason))
}

// WouldCycle reports whether the message already died in queue, with no
// consumer's rejection then or since: sent there, it would circle for ever.
func (p *Properties) WouldCycle(queue string) bool {
	for v := range p.Headers().Get(deathsHeader).Array().All() {
		if says(v.Table(), "reason", ReasonRejected) {
			return false
		}
		if says(v.Table(), "queue", queue) {
			return true
		}
	}
	return false
}

func says(entry field.Table, name, want string) bool {
	text, ok := entry.Get(name).Text()
	return ok && string(text) == want
}
