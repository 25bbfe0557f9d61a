package bench

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/alecthomas/kong"
)

// fakeBroker is a driver and its clients. It confirms at once, and delivers
// whatever tamper makes of each body.
type fakeBroker struct {
	tamper  func(seq int64, body []byte) [][]byte
	ledger  *ledger
	removed bool
}

func (*fakeBroker) String() string                       { return "fake" }
func (*fakeBroker) setup(context.Context) (int64, error) { return 0, nil }
func (*fakeBroker) close()                               {}
func (*fakeBroker) consume(ctx context.Context) error    { <-ctx.Done(); return nil }
func (b *fakeBroker) remove(ctx context.Context) error   { b.removed = ctx.Err() == nil; return nil }

func (b *fakeBroker) connectConsumer(context.Context, int, *ledger) (consumer, error) { return b, nil }

func (b *fakeBroker) connectProducer(_ context.Context, _ int, l *ledger) (producer, error) {
	b.ledger = l
	return b, nil
}

func (b *fakeBroker) publish(_ context.Context, pace *pacer) error {
	var src source
	for seq, n := pace.next(1); n > 0; seq, n = pace.next(1) {
		b.ledger.publish(1)
		b.ledger.confirm(1, pace.sent(seq), b.ledger.clock.now())
		for _, body := range b.tamper(seq, stamped(stamp{0, seq, pace.sent(seq)}, b.ledger.plan.Size)) {
			b.ledger.deliver(&src, body, b.ledger.clock.now())
		}
	}
	return nil
}

func parse(t *testing.T, flags string) *AMQP {
	t.Helper()
	var command AMQP
	if _, err := kong.Must(&command).Parse(strings.Fields(flags)); err != nil {
		t.Fatal(err)
	}
	return &command
}

func (b *fakeBroker) run(ctx context.Context, t *testing.T, flags string) (result, error) {
	t.Helper()
	p, err := newPlan(parse(t, flags+" --json").Load, 1)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = run(ctx, b, p, &out)
	var printed result
	if err := json.Unmarshal([]byte(out.String()), &printed); err != nil {
		t.Fatalf("printed %q: %v", out.String(), err)
	}
	return printed, err
}

func TestRunNamesWhatWentWrong(t *testing.T) {
	for _, c := range []struct {
		fifth func(body []byte) [][]byte
		cause string
	}{
		{func(b []byte) [][]byte { return [][]byte{b, b} }, ""}, // a duplicate is no failure
		{func([]byte) [][]byte { return nil }, "no progress for 10s; 1 message lost"},
		{func(b []byte) [][]byte { return [][]byte{b[1:], b} }, "1 message arrived corrupt"},
	} {
		synctest.Test(t, func(t *testing.T) {
			broker := fakeBroker{tamper: func(seq int64, body []byte) [][]byte {
				if seq == 5 {
					return c.fifth(body)
				}
				return [][]byte{body}
			}}
			res, err := broker.run(t.Context(), t, "--count 10")
			if wantOK := c.cause == ""; res.OK != wantOK || (err == nil) != wantOK || !strings.Contains(res.Error, c.cause) {
				t.Errorf("got %+v and error %v, want cause %q", res, err, c.cause)
			}
			if res.Confirmed != 10 || !broker.removed {
				t.Errorf("%d confirmed, queues removed: %v", res.Confirmed, broker.removed)
			}
		})
	}
}

func TestInterruptedRunCleansUpAndClaimsNoLoss(t *testing.T) {
	for flags, wantRemoved := range map[string]bool{"": true, "--consumers 0": true, "--name mine": false} {
		ctx, interrupt := context.WithCancel(t.Context())
		broker := fakeBroker{tamper: func(int64, []byte) [][]byte { interrupt(); return nil }}
		res, err := broker.run(ctx, t, "--count 2 --rate 0.001 "+flags) // the second is due in 1,000 s
		if !errors.Is(err, context.Canceled) || res.OK || res.Lost != 0 || broker.removed != wantRemoved {
			t.Errorf("%q: got %+v, error %v, queues removed: %v", flags, res, err, broker.removed)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for _, flags := range []string{"--size 15", "--producers 0", "--prefetch 65536", "--drain", "--fanout 2 --queues 2", "--rate=-1"} {
		command := parse(t, flags)
		name, _, _ := strings.Cut(strings.Fields(flags)[0], "=")
		if err := errors.Join(command.check(), command.Load.check()); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got error %v", flags, err)
		}
	}
}

func TestPasswordComesFromFlagThenEnvironment(t *testing.T) {
	t.Setenv("FERRY_PASSWORD", "inherited")
	for flags, want := range map[string]string{"": "inherited", "--password typed": "typed"} {
		if got := parse(t, flags).Password; got != want {
			t.Errorf("%q: got %q, want %q", flags, got, want)
		}
	}
}
