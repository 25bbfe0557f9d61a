package message

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ferrymq/ferry/internal/field"
	"github.com/ferrymq/ferry/internal/record"
)

func batchOf(messages ...Message) record.Batch {
	var b record.Builder
	b.Begin(nil)
	for _, m := range messages {
		m.AppendTo(&b)
	}
	b.Seal(0)
	return b.Buf
}

func (m *Message) equal(other Message) bool {
	return bytes.Equal(m.Envelope, other.Envelope) && bytes.Equal(m.Body, other.Body) && bytes.Equal(m.Blind, other.Blind)
}

func TestEnvelopeRoundTrip(t *testing.T) {
	names := rapid.Map(rapid.IntRange(0, 255), func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, n) })
	rapid.Check(t, func(t *rapid.T) {
		exchange, key := names.Draw(t, "exchange"), names.Draw(t, "key")
		e := append(AppendAddress(nil, exchange, key), sampleProperties...)
		bare := e.WithProperties(&Properties{})
		if !bytes.Equal(e.Exchange(), exchange) || !bytes.Equal(e.RoutingKey(), key) || string(e.Properties()) != sampleProperties {
			t.Fatalf("got %q", e)
		}
		if !bytes.Equal(bare.Address(), e.Address()) || string(bare.Properties()) != "\x00\x00" {
			t.Fatalf("without properties: got %q", bare)
		}
	})
}

func TestMessagesRoundTrip(t *testing.T) {
	data := rapid.SliceOfN(rapid.Byte(), 0, 100)
	messages := rapid.Custom(func(t *rapid.T) Message {
		e := append(AppendAddress(nil, data.Draw(t, "exchange"), data.Draw(t, "key")), sampleProperties...)
		return Message{e, data.Draw(t, "body"), data.Draw(t, "blind"), rapid.Bool().Draw(t, "died")}
	})
	rapid.Check(t, func(t *rapid.T) {
		written := rapid.SliceOfN(messages, 1, 5).Draw(t, "messages")
		c := batchOf(written...).Records()
		var got Message // reused, so that a leftover would show
		for _, want := range written {
			if err := got.Read(&c); err != nil || !got.equal(want) {
				t.Fatalf("got %+v and error %v, want %+v", got, err, want)
			}
		}
	})
}

func TestReadRefusesACutAddress(t *testing.T) {
	address := AppendAddress(nil, "exchange", "key")
	for size := range len(address) {
		if c := batchOf(Message{Envelope: address[:size]}).Records(); new(Message).Read(&c) == nil {
			t.Errorf("%q was accepted", address[:size])
		}
	}
}

func TestAppendKeysTakesOnlyStrings(t *testing.T) {
	list := field.Array{}.Append(field.String("a")).Append(field.Int(1)).Append(field.String("b"))
	if got := bytes.Join(AppendKeys(nil, list), []byte(",")); string(got) != "a,b" {
		t.Errorf("got %s", got)
	}
}

func FuzzRead(f *testing.F) {
	e := append(AppendAddress(nil, "exchange", "key"), sampleProperties...)
	f.Add([]byte(batchOf(Message{e, []byte("body"), nil, false}, Message{e, nil, field.Array("V"), true})[record.HeaderSize:]))
	f.Fuzz(func(t *testing.T, records []byte) {
		c := record.Batch(append(make([]byte, record.HeaderSize), records...)).Records()
		for m := (Message{}); m.Read(&c) == nil; {
			e := m.Envelope
			if parts := slices.Concat(AppendAddress(nil, e.Exchange(), e.RoutingKey()), e.Properties()); !bytes.Equal(parts, e) {
				t.Fatalf("the parts of %q make %q", e, parts)
			}
		}
	})
}
