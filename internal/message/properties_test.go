package message

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

// sampleProperties has a property of each layout.
const sampleProperties = "\xb8\x40" + // flags
	"\x04text" + // content type
	"\x00\x00\x00\x03\x01kV" + // headers
	"\x02" + "\x07" + // delivery mode and priority
	"\x00\x00\x00\x00\x00\x00\x00\x09" // timestamp

func TestParseReadsTheAMQPEncoding(t *testing.T) {
	var p Properties
	if err := p.Parse([]byte(sampleProperties)); err != nil {
		t.Fatal(err)
	}
	if string(p.Get(ContentType)) != "text" || !p.Headers().Get("k").Present() || p.Priority() != 7 || p.Get(Timestamp)[7] != 9 {
		t.Errorf("got %+v", p)
	}
	if err := p.Parse([]byte{0, 0}); err != nil || p.Get(ContentType) != nil || p.Priority() != 0 {
		t.Errorf("after parsing no properties: got %+v and error %v", p, err)
	}
}

func TestParseRefusesMalformedProperties(t *testing.T) {
	malformed := []string{sampleProperties + "\x00", "\x00\x01", "\x00\x02", "\x20\x00\xff\xff\xff\xff"}
	for size := range len(sampleProperties) {
		malformed = append(malformed, sampleProperties[:size])
	}
	for _, b := range malformed {
		if new(Properties).Parse([]byte(b)) == nil {
			t.Errorf("%q was accepted", b)
		}
	}
}

func TestPropertiesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var written, read Properties
		want := map[Property][]byte{}
		for id := range propertyCount {
			size := layouts[id].fixed
			if size == 0 {
				size = rapid.IntRange(0, 255*layouts[id].prefix).Draw(t, "size")
			}
			want[id] = bytes.Repeat([]byte{byte(id)}, size)
			if written.Set(id, want[id]); rapid.Bool().Draw(t, "cleared") {
				written.Clear(id)
				delete(want, id)
			}
		}
		if err := read.Parse(written.AppendTo(nil)); err != nil {
			t.Fatal(err)
		}
		for id := range propertyCount {
			if value, set := want[id]; read.Has(id) != set || !bytes.Equal(read.Get(id), value) {
				t.Fatalf("property %d is %x, want %x (set: %v)", id, read.Get(id), value, set)
			}
		}
	})
}

func FuzzProperties(f *testing.F) {
	f.Add([]byte(sampleProperties))
	f.Add([]byte{0xff, 0xfc})
	f.Fuzz(func(t *testing.T, b []byte) {
		var p Properties
		if p.Parse(b) == nil && !bytes.Equal(p.AppendTo(nil), b) {
			t.Fatalf("encoded again as %x", p.AppendTo(nil))
		}
	})
}
