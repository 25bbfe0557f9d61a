package wire

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

// ackFrame acknowledges everything up to tag 9 on channel 258.
const ackFrame = "\x01\x01\x02\x00\x00\x00\x0d" + "\x00\x3c\x00\x50" + "\x00\x00\x00\x00\x00\x00\x00\x09\x01" + "\xce"

func TestCutWaitsForTheWholeFrame(t *testing.T) {
	var f Frame
	for have := range len(ackFrame) {
		if size, err := f.Cut([]byte(ackFrame[:have]), 13); err != nil || size <= have || size > len(ackFrame) || f.Type != 0 {
			t.Errorf("with %d bytes: got %+v, size %d and error %v", have, f, size, err)
		}
	}
	size, err := f.Cut([]byte(ackFrame+"more"), 13)
	if method, _ := f.Method(); err != nil || size != len(ackFrame) || f.Type != FrameMethod || f.Channel != 258 || method != BasicAck {
		t.Errorf("got %+v, size %d and error %v", f, size, err)
	}
}

func TestCutRefusesBadFrames(t *testing.T) {
	for name, b := range map[string]string{
		"just over the limit": "\x03\x00\x01\x00\x00\x00\x0e",
		"of 4 GiB":            "\x03\x00\x01\xff\xff\xff\xff",
		"with the wrong end":  ackFrame[:len(ackFrame)-1] + "\x00",
	} {
		if _, err := new(Frame).Cut([]byte(b), 13); err == nil {
			t.Errorf("a frame %s was accepted", name)
		}
	}
}

func TestContentIsSplitIntoFullFrames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const properties = "\x10\x00\x02"
		body, frameMax := rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "body"), rapid.IntRange(23, 40).Draw(t, "frameMax")
		rest := AppendContent(nil, 7, []byte(properties), body, frameMax)
		next := func(kind byte) (f Frame) {
			size, err := f.Cut(rest, frameMax-FrameOverhead)
			if err != nil || f.Type != kind || f.Channel != 7 {
				t.Fatalf("got %+v and error %v, want type %d", f, err, kind)
			}
			rest = rest[size:]
			return f
		}
		header := next(FrameHeader)
		if size, got, err := header.ContentHeader(); err != nil || size != uint64(len(body)) || string(got) != properties {
			t.Fatalf("got size %d, properties %x and error %v", size, got, err)
		}
		for len(body) > 0 {
			n := min(len(body), frameMax-FrameOverhead)
			if got := next(FrameBody).Payload; !bytes.Equal(got, body[:n]) {
				t.Fatalf("got %x, want %x", got, body[:n])
			}
			body = body[n:]
		}
		if len(rest) > 0 {
			t.Fatalf("%x follows the body", rest)
		}
	})
}

func TestAppendDeliverAgreesWithAppendMethod(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		channel, consumer := rapid.Uint16().Draw(t, "channel"), rapid.StringN(0, -1, 255).Draw(t, "consumer")
		tag, redelivered := rapid.Uint64().Draw(t, "tag"), rapid.Bool().Draw(t, "redelivered")
		got := AppendDeliver([]byte(ackFrame), channel, consumer, tag, redelivered, []byte("\x01e\x03key"))
		if want := AppendMethod([]byte(ackFrame), channel, BasicDeliver, consumer, tag, redelivered, "e", "key"); !bytes.Equal(got, want) {
			t.Fatalf("got %x, want %x", got, want)
		}
	})
}

func FuzzCut(f *testing.F) {
	f.Add([]byte(ackFrame), uint16(13))
	f.Add(AppendContent(nil, 1, []byte{0, 0}, []byte("body"), 4096), uint16(4096))
	f.Fuzz(func(t *testing.T, b []byte, limit uint16) {
		var frame Frame
		size, err := frame.Cut(b, int(limit))
		if size > int(limit)+FrameOverhead {
			t.Fatalf("asked for %d bytes", size)
		}
		if err != nil || size > len(b) {
			return
		}
		if again := AppendFrame(nil, frame.Type, frame.Channel, frame.Payload); !bytes.Equal(again, b[:size]) {
			t.Fatalf("encoded again as %x", again)
		}
		if _, properties, err := frame.ContentHeader(); err == nil && len(properties) != len(frame.Payload)-contentHeaderLen {
			t.Fatalf("found the properties %x", properties)
		}
	})
}
