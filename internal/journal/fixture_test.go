package journal

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferrymq/ferry/internal/codec"
)

const testSegmentSize = 16 << 10

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func succeed(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// reopen recovers a journal and returns the payload of each frame.
func reopen(files vfs.FS, from Position, durable uint64) (j *Journal, payloads [][]byte, err error) {
	if j, err = Open(Options{FS: files, Dir: "/", SegmentSize: testSegmentSize, Log: slog.New(slog.DiscardHandler)}); err != nil {
		return nil, nil, err
	}
	err = j.Recover(from, durable, func(_ Position, body []byte, _ Extent) error {
		r := codec.Reader{Rest: body}
		payloads = append(payloads, r.Bytes())
		return r.Err
	})
	if err != nil {
		return nil, nil, errors.Join(err, j.Close())
	}
	return j, payloads, nil
}

func add(j *Journal, payload []byte) (Extent, error) {
	var f Frame
	f.Reset()
	offset := f.AddBytes(payload)
	body, err := j.Append(&f)
	return body.Slice(offset, len(payload)), err
}

// payload is never zeros, which a lost block could pass for.
func payload(number, size int) []byte { return bytes.Repeat([]byte{byte(1 + number%255)}, size) }

func isPrefix(some, all [][]byte) bool {
	return len(some) <= len(all) && slices.EqualFunc(some, all[:len(some)], bytes.Equal)
}

func readFile(t tester, files vfs.FS, name string) []byte {
	f, err := files.Open(name)
	succeed(t, err)
	data, err := io.ReadAll(f)
	succeed(t, errors.Join(err, f.Close()))
	return data
}
