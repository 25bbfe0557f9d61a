package journal

import (
	"errors"
	"regexp"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferrymq/ferry/internal/datadir"
)

var fileAndPosition = regexp.MustCompile(`\d+\.log at byte \d+`)

// FuzzRecover damages one segment of a log whose every frame was synced. Recovery
// must refuse, or lose nothing from the segments that come after or before it.
// Only the log's very end can pass for a torn write.
func FuzzRecover(f *testing.F) {
	const overwrite, cut, remove = 0, 1, 2
	for segment := range uint8(4) {
		for _, at := range []uint16{0, 20, followedAt, segmentHeaderSize, 44, 100, 3000, 9000, testSegmentSize - 1} {
			f.Add(segment, uint8(overwrite), at, []byte{0xee})
			f.Add(segment, uint8(overwrite), at, make([]byte, 4096))
			f.Add(segment, uint8(cut), at, []byte{})
		}
		f.Add(segment, uint8(remove), uint16(0), []byte{})
	}
	f.Fuzz(func(t *testing.T, segment, how uint8, at uint16, junk []byte) {
		files := vfs.NewMem()
		j, written, err := reopen(files, Beginning, 0)
		succeed(t, err)
		var extents []Extent
		for i, size := range []int{10, 5000, 0, 9000, 7000, 100, largePart, 3000, 1, 2000} {
			written = append(written, payload(i, size))
			extent, err := add(j, written[i])
			succeed(t, errors.Join(err, j.Sync()))
			extents = append(extents, extent)
		}
		last := j.End().Segment
		id := 1 + uint64(segment)%last
		succeed(t, j.Close())

		name := j.path(id)
		data := readFile(t, files, name)
		from := int(at) % len(data)
		mayLose := 0
		switch how % 3 {
		case overwrite:
			copy(data[from:], junk)
			succeed(t, datadir.WriteFile(files, name, data))
			// A frame may go unmissed only if the header of each later one is hit too.
			if first := slices.IndexFunc(extents, func(e Extent) bool { return e.Segment == last }); id == last {
				mayLose = 1
				if from+len(junk) > int(extents[len(extents)-1].Offset)-2*frameHeaderSize {
					mayLose = len(extents) - first
				}
			}
		case cut:
			succeed(t, datadir.WriteFile(files, name, data[:from]))
		case remove:
			succeed(t, files.Remove(name))
		}

		j, recovered, err := reopen(files, Beginning, 0)
		if err != nil {
			if !fileAndPosition.MatchString(err.Error()) {
				t.Fatalf("%q names no file and position", err)
			}
			return
		}
		if !isPrefix(recovered, written) || len(recovered) < len(written)-mayLose {
			t.Fatalf("recovered %d frames of %d, or wrong ones", len(recovered), len(written))
		}
		_, err = add(j, []byte("later"))
		succeed(t, errors.Join(err, j.Sync(), j.Close()))
		want := append(recovered, []byte("later"))
		if _, again, err := reopen(files, Beginning, 0); err != nil || len(again) != len(want) || !isPrefix(again, want) {
			t.Fatalf("a second recovery gave %d frames and error %v, want %d", len(again), err, len(want))
		}
	})
}
