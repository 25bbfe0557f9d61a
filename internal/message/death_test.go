package message

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ferrymq/ferry/internal/field"
)

var published = AppendAddress(nil, "orders", "eu")

func history(p *Properties) (entries []string) {
	for v := range p.Headers().Get("x-death").Array().All() {
		e := v.Table()
		entries = append(entries, fmt.Sprintf("%s %s %s", e.Get("queue"), e.Get("reason"), e.Get("count")))
	}
	return entries
}

func TestFirstDeathDescribesThePublish(t *testing.T) {
	cc := field.Array{}.Append(field.String("audit")).Value()
	var p Properties
	p.Set(Expiration, []byte("500"))
	p.Set(Headers, field.Table{}.Append("CC", cc))
	p.RecordDeath(published, Death{"work", "expired", 99})

	entry := slices.Collect(p.Headers().Get("x-death").Array().All())[0].Table()
	for name, want := range map[string]field.Value{
		"queue": field.String("work"), "reason": field.String("expired"), "count": field.Int(1), "time": field.Timestamp(99),
		"exchange": field.String("orders"), "original-expiration": field.String("500"),
		"routing-keys": field.Array{}.Append(field.String("eu")).Append(field.String("audit")).Value(),
	} {
		if got := entry.Get(name); !got.Equal(want) {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
	if p.Has(Expiration) || !p.Headers().Get("CC").Equal(cc) {
		t.Errorf("expiration %q should be gone, and CC %s kept", p.Get(Expiration), p.Headers().Get("CC"))
	}
}

func TestHistoryCountsEachQueueAndReasonLatestFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		deaths := rapid.SliceOfN(rapid.SampledFrom([]string{"a expired", "a rejected", "b expired", "b maxlen"}), 1, 10).Draw(t, "deaths")
		var p Properties
		counts := map[string]int{}
		for i, death := range deaths {
			queue, reason, _ := strings.Cut(death, " ")
			p.RecordDeath(AppendAddress(nil, fmt.Sprint(i), "key"), Death{Queue: queue, Reason: reason})
			counts[death]++
		}
		var want []string
		for _, death := range slices.Backward(deaths) {
			if entry := fmt.Sprint(death, " ", counts[death]); !slices.Contains(want, entry) {
				want = append(want, entry)
			}
		}
		if err, got := p.Headers().Validate(), history(&p); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q and error %v, want %q", got, err, want)
		}
		for prefix, i := range map[string]int{"x-first-death-": 0, "x-last-death-": len(deaths) - 1} {
			h := p.Headers()
			got := fmt.Sprintf("%s %s %s", h.Get(prefix+"queue"), h.Get(prefix+"reason"), h.Get(prefix+"exchange"))
			if want := fmt.Sprint(deaths[i], " ", i); got != want {
				t.Fatalf("%s* say %q, want %q", prefix, got, want)
			}
		}
	})
}

func TestHistoryReplacesAHeaderOfTheWrongType(t *testing.T) {
	var p Properties
	p.Set(Headers, field.Table{}.Append("x-death", field.String("not a list")))
	p.RecordDeath(published, Death{Queue: "a", Reason: "expired"})
	if got := history(&p); !slices.Equal(got, []string{"a expired 1"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyARejectionBreaksACycle(t *testing.T) {
	for deaths, cycles := range map[string]bool{ // earliest first, then bound for queue a
		"":                               false,
		"b:expired":                      false,
		"a:expired":                      true,
		"a:maxlen b:expired":             true,
		"a:rejected":                     false,
		"a:rejected b:expired":           false,
		"a:expired b:rejected":           false,
		"b:rejected a:expired":           true,
		"a:expired b:rejected a:expired": true,
	} {
		var p Properties
		for death := range strings.FieldsSeq(deaths) {
			queue, reason, _ := strings.Cut(death, ":")
			p.RecordDeath(published, Death{Queue: queue, Reason: reason})
		}
		if p.WouldCycle("a") != cycles {
			t.Errorf("after %q, WouldCycle should be %v", deaths, cycles)
		}
	}
}
