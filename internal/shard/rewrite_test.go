package shard

import (
	"maps"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferrymq/ferry/internal/journal"
	"github.com/ferrymq/ferry/internal/state"
)

// A low disk gets small segments. If a full one counted as mostly dead, its
// payloads would be copied from one to the next without end.
func TestASmallSegmentIsJudgedByItsOwnSize(t *testing.T) {
	const small = 4 << 10
	j, err := journal.Open(journal.Options{FS: vfs.NewMem(), Dir: "/", SegmentSize: small})
	if err == nil {
		err = j.Recover(journal.Beginning, 0, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	k := keeper{Node: &Node{opts: Options{SegmentSize: 16 * small}, journal: j}, low: true, replay: journal.Position{Segment: 2}}
	for live, want := range map[int64]map[uint64]bool{small / 10: {1: true}, small * 9 / 10: {}} {
		k.live = map[uint64]state.Use{1: {Bytes: live, Pointers: 1}}
		if got := k.victims(); !maps.Equal(got, want) {
			t.Errorf("with %d bytes live, the victims are %v, want %v", live, got, want)
		}
	}
}
