package record

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// kafkaBatch follows Kafka's description of the version 2 format field by field.
// A record's numbers are zigzag varints.
const kafkaBatch = "" +
	"\x00\x00\x00\x00\x00\x00\x00\x00" + // base offset
	"\x00\x00\x00\x45" + // length of what follows: 69
	"\x00\x00\x00\x00" + // partition leader epoch
	"\x02" + // magic
	"\xcf\xb7\x78\x33" + // CRC32C of what follows
	"\x00\x00" + // attributes
	"\x00\x00\x00\x01" + // last offset delta
	"\x00\x00\x01\x8b\xcf\xe5\x68\x00" + // base timestamp: 1,700,000,000,000
	"\x00\x00\x01\x8b\xcf\xe5\x68\x00" + // max timestamp
	"\xff\xff\xff\xff\xff\xff\xff\xff" + // producer id: none
	"\xff\xff" + // producer epoch
	"\xff\xff\xff\xff" + // base sequence
	"\x00\x00\x00\x02" + // record count
	// length, attributes, timestamp delta, offset delta, null key, value, headers
	"\x18" + "\x00" + "\x00" + "\x00" + "\x01" + "\x04hi" + "\x02\x02k\x02v" +
	"\x0c" + "\x00" + "\x00" + "\x02" + "\x01" + "\x00" + "\x00"

func TestBuilderWritesKafkaFormat(t *testing.T) {
	var b Builder
	b.Begin(nil)
	b.Append([]byte("hi"), Header{"k", []byte("v")})
	b.Append(nil)
	b.Seal(1_700_000_000_000)
	if string(b.Buf) != kafkaBatch {
		t.Errorf("\n got %x\nwant %x", b.Buf, kafkaBatch)
	}
}

func TestCursorReadsKeysAndNullValues(t *testing.T) {
	c := Cursor{rest: []byte("\x10" + "\x00" + "\xd0\x0f" + "\x00" + "\x02k" + "\x01" + "\x00")}
	var r Record
	if err := c.Next(&r); err != nil || string(r.Key) != "k" || r.Value != nil {
		t.Errorf("got %+v and error %v", r, err)
	}
}

func TestCheckNoticesDamage(t *testing.T) {
	for at := range len(kafkaBatch) {
		damaged := []byte(kafkaBatch)
		damaged[at] ^= 0x10
		unchecked := at < lengthAt || at >= epochAt && at < magicAt // the base offset and leader epoch
		if err := Check(damaged); (err == nil) != unchecked {
			t.Errorf("with byte %d changed: got error %v", at, err)
		}
		if Check([]byte(kafkaBatch[:at])) == nil {
			t.Errorf("the first %d bytes were accepted", at)
		}
	}
}

func TestBatchRoundTrip(t *testing.T) {
	// Sizes and counts reach past the points where a varint grows.
	sizes := rapid.OneOf(rapid.IntRange(0, 70), rapid.IntRange(8170, 8200))
	rapid.Check(t, func(t *rapid.T) {
		const prefix = "an earlier batch"
		values := make([][]byte, rapid.IntRange(1, 70).Draw(t, "count"))
		var b Builder
		b.Begin([]byte(prefix))
		for i := range values {
			values[i] = bytes.Repeat([]byte{byte(i)}, sizes.Draw(t, "size"))
			b.Append(values[i], Header{"first", nil}, Header{"half", values[i][:len(values[i])/2]})
		}
		b.Seal(rapid.Int64().Draw(t, "timestamp"))
		batch, prefixKept := bytes.CutPrefix(b.Buf, []byte(prefix))
		if err := Check(batch); err != nil || !prefixKept || Batch(batch).Count() != len(values) {
			t.Fatalf("error %v, prefix kept: %v, %d records", err, prefixKept, Batch(batch).Count())
		}

		c, skipped := Batch(batch).Records(), rapid.IntRange(0, len(values)).Draw(t, "skipped")
		c.Skip(skipped)
		var r Record
		for _, want := range values[skipped:] {
			err := c.Next(&r)
			if err != nil || !bytes.Equal(r.Value, want) || !bytes.Equal(header(&r, "half"), want[:len(want)/2]) || header(&r, "absent") != nil {
				t.Fatalf("got %+v and error %v, want the value %x", r, err, want)
			}
		}
		if c.Next(&r) == nil {
			t.Fatal("read past the last record")
		}
	})
}

func TestCursorErrorSticks(t *testing.T) {
	const overlongValue = "\x0c\x00\x00\x00\x01\x7e\x00"
	c := Cursor{rest: []byte(overlongValue + kafkaBatch[HeaderSize:])}
	var r Record
	if first, second := c.Next(&r), c.Next(&r); first == nil || second == nil {
		t.Errorf("got errors %v and %v", first, second)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add([]byte(kafkaBatch))
	f.Add([]byte(kafkaBatch[:HeaderSize]))
	f.Fuzz(func(t *testing.T, b []byte) {
		if Check(b) == nil && (len(b) < HeaderSize || Check(b[:len(b)-1]) == nil || Check(append(slices.Clone(b), 0)) == nil) {
			t.Fatal("a batch was accepted at the wrong size")
		}
	})
}

// FuzzCursor needs no checksum, which would stop nearly every input.
func FuzzCursor(f *testing.F) {
	f.Add([]byte(kafkaBatch[HeaderSize:]))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, b []byte) {
		reader, skipper := Cursor{rest: b}, Cursor{rest: b}
		var r Record
		for before := len(b); reader.Next(&r) == nil; before = len(reader.rest) {
			if held := len(r.Key) + len(r.Value) + len(header(&r, "k")); held >= before-len(reader.rest) {
				t.Fatalf("a record of %d bytes holds %d", before-len(reader.rest), held)
			}
			if skipper.Skip(1); len(skipper.rest) != len(reader.rest) {
				t.Fatal("Skip and Next disagree on where a record ends")
			}
		}
	})
}

func header(r *Record, name string) []byte {
	for n, value := range r.Headers {
		if string(n) == name {
			return value
		}
	}
	return nil
}
