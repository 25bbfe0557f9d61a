package delivery

// Unlimited is the value of a limit that is not set.
const Unlimited = -1

// Overflow is what a full queue does with one more message.
type Overflow uint8

// The overflow modes. These numbers are stored.
const (
	DropHead            Overflow = iota // the oldest message dies
	Refuse                              // the new message is refused
	RefuseAndDeadLetter                 // the new message is refused, and dies
)

// Settings is how a queue behaves. Times are in milliseconds.
type Settings struct {
	MessageTTL    int64
	IdleExpiry    int64
	MaxLength     int64
	MaxBytes      int64
	DeliveryLimit int64
	Overflow      Overflow `cbor:",omitempty"`
	// MaxPriority gives the queue that many lanes more than one.
	MaxPriority uint8 `cbor:",omitempty"`
	// TwoSpeed gives it two lanes instead, of which the slower gets a third of the turns.
	TwoSpeed bool `cbor:",omitempty"`
	// CountReturns keeps how often each message has been requeued.
	CountReturns bool `cbor:",omitempty"`
	// DeadLetters sends dead messages to the Host instead of dropping them.
	DeadLetters bool `cbor:",omitempty"`
	// KeepsDeadLetters holds each until some queue takes it.
	KeepsDeadLetters bool `cbor:",omitempty"`
	SingleActive     bool `cbor:",omitempty"`
	AutoDelete       bool `cbor:",omitempty"`
}

// Lane returns the lane of a message with that priority. Lane 0 is served first.
func (s *Settings) Lane(priority uint8) uint8 {
	const highestNormal = 4
	if s.TwoSpeed && priority <= highestNormal {
		return 1
	}
	return s.MaxPriority - min(priority, s.MaxPriority)
}

func (s *Settings) isBounded() bool { return s.MaxLength != Unlimited || s.MaxBytes != Unlimited }

func (s *Settings) exceeds(count, bytes uint64) bool {
	return s.MaxLength != Unlimited && count > uint64(s.MaxLength) || s.MaxBytes != Unlimited && bytes > uint64(s.MaxBytes)
}
