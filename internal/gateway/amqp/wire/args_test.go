package wire

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/ferrymq/ferry/internal/field"
)

func payloadOf(args ...any) []byte {
	frame := AppendMethod(nil, 1, QueueDeclare, args...)
	return frame[frameStart : len(frame)-1]
}

func argsOf(payload []byte) *Args {
	_, args := (&Frame{Payload: payload}).Method()
	return &args
}

// readEveryKind returns one argument of each kind, as AppendMethod takes them.
func readEveryKind(a *Args) []any {
	return []any{a.Uint8(), a.Uint16(), a.Uint32(), a.Uint64(), a.ShortString(), LongString(a.LongBytes()), a.Table()}
}

func TestAppendMethodWritesTheAMQPEncoding(t *testing.T) {
	for _, args := range [][]any{{uint64(9), true}, {Raw("\x00\x00\x00\x00"), uint32(9), uint8(1)}} {
		if got := AppendMethod(nil, 258, BasicAck, args...); string(got) != ackFrame {
			t.Errorf("%v: got %x, want %x", args, got, ackFrame)
		}
	}
}

func TestArgsReadExactlyWhatWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := []any{
			rapid.Uint8().Draw(t, "octet"), rapid.Uint16().Draw(t, "short"), rapid.Uint32().Draw(t, "long"), rapid.Uint64().Draw(t, "longlong"),
			rapid.StringN(0, -1, 255).Draw(t, "shortstr"), LongString(rapid.String().Draw(t, "longstr")),
			field.Table{}.Append("k", field.Int(rapid.Int64().Draw(t, "field"))),
		}
		payload := payloadOf(want...)
		padded := append(bytes.Clone(payload), 0)
		for size := range len(padded) + 1 {
			args := argsOf(padded[:size])
			got, err := readEveryKind(args), args.Done()
			if whole := size == len(payload); (err == nil) != whole || whole && !reflect.DeepEqual(got, want) {
				t.Fatalf("from %d of %d bytes: got %v and error %v", size, len(payload), got, err)
			}
		}
	})
}

func TestArgsKeepTheFirstErrorAndThenReadZero(t *testing.T) {
	malformed := field.Table("\x01k?")
	args := argsOf(payloadOf(malformed, uint8(7)))
	args.Table()
	if n, text, err := args.Uint8(), args.ShortString(), args.Done(); n != 0 || text != "" || err == nil || err.Error() != malformed.Validate().Error() {
		t.Errorf("after a malformed table: got %d, %q and error %v", n, text, err)
	}
}

func TestBitsCountFromTheLowest(t *testing.T) {
	if bits := argsOf(payloadOf(uint8(0b10))).Bits(); bits.Has(0) || !bits.Has(1) || bits.Has(2) {
		t.Errorf("misread %08b", bits)
	}
}

func TestOverlongShortStringIsCutBetweenCharacters(t *testing.T) {
	args := argsOf(payloadOf("x" + strings.Repeat("é", 200)))
	if got := args.ShortString(); args.Done() != nil || !utf8.ValidString(got) || !strings.HasSuffix(got, "é...") {
		t.Errorf("got %q and error %v", got, args.Done())
	}
}

func FuzzArgs(f *testing.F) {
	f.Add(payloadOf(uint8(1), uint16(2), uint32(3), uint64(4), "short", LongString("long"), field.Table{}.Append("k", field.Bool(true))))
	f.Add([]byte{0, 50})
	f.Fuzz(func(t *testing.T, payload []byte) {
		args := argsOf(payload)
		read := readEveryKind(args)
		if args.Done() == nil && !bytes.Equal(payloadOf(read...)[4:], payload[4:]) {
			t.Fatalf("%v does not encode to what it was read from", read)
		}
	})
}
