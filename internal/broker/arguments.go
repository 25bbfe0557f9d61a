package broker

import (
	"fmt"
	"math"
	"slices"

	"github.com/ferrymq/ferry/internal/catalog"
	"github.com/ferrymq/ferry/internal/delivery"
	"github.com/ferrymq/ferry/internal/fault"
	"github.com/ferrymq/ferry/internal/field"
)

// The types that a queue may be declared with. Both are the same durable queue.
const (
	classic = "classic"
	quorum  = "quorum"
)

const (
	argQueueType          = "x-queue-type"
	argDeadLetterExchange = "x-dead-letter-exchange"
	argDeadLetterKey      = "x-dead-letter-routing-key"
	argDeadLetterStrategy = "x-dead-letter-strategy"
	argExpires            = "x-expires"
	argMessageTTL         = "x-message-ttl"
	argMaxLength          = "x-max-length"
	argMaxBytes           = "x-max-length-bytes"
	argMaxPriority        = "x-max-priority"
	argOverflow           = "x-overflow"
	argSingleActive       = "x-single-active-consumer"
	argDeliveryLimit      = "x-delivery-limit"
	argConsumerPriority   = "x-priority"

	maxTTL = 10 * 365 * 24 * 60 * 60 * 1000
	// quorumDeliveryLimit applies where a dead-letter exchange can take the message.
	quorumDeliveryLimit = 20
)

var overflowModes = map[string]delivery.Overflow{
	"drop-head": delivery.DropHead, "reject-publish": delivery.Refuse, "reject-publish-dlx": delivery.RefuseAndDeadLetter,
}

// A check returns what is wrong with a value, in RabbitMQ's words, or "".
type check func(field.Value) string

// queueArguments are those that are validated, and must match when a queue is
// declared again. Any other is stored and ignored.
var queueArguments = []struct {
	name  string
	check check
}{
	{argQueueType, oneOf(`"unsupported queue type '%s'"`, classic, quorum)},
	{argExpires, integer(1, maxTTL, "value_too_large")},
	{argMessageTTL, integer(0, maxTTL, "value_too_large")},
	{argDeadLetterExchange, shortString},
	{argDeadLetterKey, shortString},
	{argDeadLetterStrategy, oneOf("invalid_dlx_strategy%.0s", "at-most-once", "at-least-once")},
	{argMaxLength, count},
	{argMaxBytes, count},
	{argMaxPriority, integer(0, math.MaxUint8, "max_value_exceeded")},
	{argOverflow, oneOf("invalid_overflow%.0s", "drop-head", "reject-publish", "reject-publish-dlx")},
	{argSingleActive, ofType(field.TypeBool)},
	{argDeliveryLimit, anyInteger},
	{"x-max-in-memory-length", count},
	{"x-max-in-memory-bytes", count},
	{"x-queue-mode", oneOf(`"unsupported queue mode '%s'"`, "default", "lazy")},
	{"x-queue-version", integer(1, 2, "unsupported_queue_version")},
	{"x-quorum-initial-group-size", integer(1, math.MaxInt64, "")},
	{"x-queue-leader-locator", oneOf("invalid_queue_locator_arg%.0s", "client-local", "balanced", "random", "least-leaders", "min-masters")},
}

var (
	count      = integer(0, math.MaxInt64, "")
	anyInteger = integer(math.MinInt64, math.MaxInt64, "")
)

func integer(least, most int64, tooLarge string) check {
	return func(v field.Value) string {
		n, ok := v.Int()
		switch {
		case !ok:
			return fmt.Sprintf(`"expected integer, got %s"`, v.Type)
		case n < least && n == 0:
			return "{value_zero,0}"
		case n < least:
			return fmt.Sprintf("{value_negative,%d}", n)
		case n > most:
			return fmt.Sprintf("{%s,%d}", tooLarge, n)
		}
		return ""
	}
}

func ofType(want field.Type) check {
	return func(v field.Value) string {
		if v.Type != want {
			return fmt.Sprintf("{unacceptable_type,%s}", v.Type)
		}
		return ""
	}
}

func shortString(v field.Value) string {
	if v.Type == field.TypeString && len(v.Data) > math.MaxUint8 {
		return `"longer than 255 bytes"`
	}
	return ofType(field.TypeString)(v)
}

func oneOf(complaint string, allowed ...string) check {
	return func(v field.Value) string {
		if v.Type == field.TypeString && !slices.Contains(allowed, v.String()) {
			return fmt.Sprintf(complaint, v)
		}
		return ofType(field.TypeString)(v)
	}
}

func checkArgument(args field.Table, name string, check check, of fault.Resource) error {
	if v := args.Get(name); v.Present() {
		if problem := check(v); problem != "" {
			return invalidArgument(name, of, problem)
		}
	}
	return nil
}

func invalidArgument(name string, of fault.Resource, problem string) error {
	return fault.New(fault.Precondition, "invalid arg '%s' for %s: %s", name, of, problem)
}

func checkQueue(q *catalog.Queue) error {
	name := catalog.QueueName(q.Namespace, q.Name)
	for _, arg := range queueArguments {
		if err := checkArgument(q.Arguments, arg.name, arg.check, name); err != nil {
			return err
		}
	}
	if q.Arguments.Get(argDeadLetterKey).Present() && !q.Arguments.Get(argDeadLetterExchange).Present() {
		return invalidArgument(argDeadLetterKey, name, "routing_key_but_no_dlx_defined")
	}
	var property string
	switch {
	case q.Type != quorum:
		return nil
	case q.AutoDelete:
		property = "auto-delete"
	case q.Owner != 0:
		property = "exclusive-owner"
	case !q.Durable:
		property = "non-durable"
	default:
		return nil
	}
	return fault.New(fault.Precondition, "invalid property '%s' for %s", property, name)
}

// behaviour is what a queue's declaration means.
type behaviour struct {
	delivery.Settings
	deadLetterExchange []byte
	deadLetterKey      field.Value
}

// behaviourOf interprets a declaration that has passed checkQueue.
func behaviourOf(q *catalog.Queue) behaviour {
	args := q.Arguments
	limit := func(name string, unset int64) int64 {
		if n, ok := args.Get(name).Int(); ok {
			return max(n, delivery.Unlimited)
		}
		return unset
	}
	exchange := args.Get(argDeadLetterExchange)
	b := behaviour{deadLetterExchange: exchange.Data, deadLetterKey: args.Get(argDeadLetterKey)}
	b.Settings = delivery.Settings{
		MessageTTL:    limit(argMessageTTL, delivery.Unlimited),
		IdleExpiry:    limit(argExpires, delivery.Unlimited),
		MaxLength:     limit(argMaxLength, delivery.Unlimited),
		MaxBytes:      limit(argMaxBytes, delivery.Unlimited),
		DeliveryLimit: limit(argDeliveryLimit, delivery.Unlimited),
		MaxPriority:   uint8(limit(argMaxPriority, 0)),
		Overflow:      overflowModes[string(args.Get(argOverflow).Data)],
		DeadLetters:   exchange.Present(),
		SingleActive:  args.Get(argSingleActive).IsTrue(),
		AutoDelete:    q.AutoDelete,
	}
	if q.Type == quorum && b.DeadLetters {
		b.DeliveryLimit = limit(argDeliveryLimit, quorumDeliveryLimit)
	}
	b.TwoSpeed = q.Type == quorum && !args.Get(argMaxPriority).Present()
	b.CountReturns = q.Type == quorum || b.DeliveryLimit != delivery.Unlimited
	b.KeepsDeadLetters = b.Overflow == delivery.Refuse && string(args.Get(argDeadLetterStrategy).Data) == "at-least-once"
	return b
}
