package journal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"

	"github.com/ferrymq/ferry/internal/datadir"
)

// settle waits for the segment that is being prepared, so that a seed fixes what is on disk.
func settle(j *Journal) {
	if j.next != nil {
		j.next <- <-j.next
	}
}

func TestRecoveryReturnsAPrefixWithEverySyncedFrame(t *testing.T) {
	sizes := rapid.OneOf(rapid.IntRange(0, 100), rapid.IntRange(0, testSegmentSize), rapid.IntRange(largePart-1, largePart+1))
	rapid.Check(t, func(t *rapid.T) {
		files, from := vfs.NewCrashableMem(), Beginning
		j, written, err := reopen(files, from, 0)
		succeed(t, err)
		count := 0
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				count++
				data := payload(count, sizes.Draw(t, "size"))
				at, err := add(j, data)
				succeed(t, err)
				settle(j)
				written = append(written, data)
				back := make([]byte, len(data))
				if succeed(t, j.Read(at, back)); !bytes.Equal(back, data) {
					t.Fatalf("read other bytes than were appended")
				}
			},
			"sync": func(t *rapid.T) { succeed(t, j.Sync()) },
			"checkpoint and reclaim": func(t *rapid.T) {
				succeed(t, j.Sync())
				from, written = j.End(), nil
				for _, id := range j.Segments() {
					if id < from.Segment {
						succeed(t, j.Remove(id))
					}
				}
			},
			"power cut": func(t *rapid.T) {
				files = files.CrashClone(vfs.CrashCloneCfg{
					UnsyncedDataPercent: rapid.SampledFrom([]int{0, 50, 80, 100}).Draw(t, "percent landed"),
					RNG:                 rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)),
				})
				synced := int(j.Synced() + 1 - from.Frame)
				var recovered [][]byte
				j, recovered, err = reopen(files, from, from.Frame-1)
				if succeed(t, err); len(recovered) < synced || !isPrefix(recovered, written) {
					t.Fatalf("recovered %d frames of %d written and %d synced, or wrong ones", len(recovered), len(written), synced)
				}
				written = recovered
			},
		})
	})
}

// What lies past the last frame will change, and in a reused file may look valid.
func TestReadAheadStopsAtTheLastFrame(t *testing.T) {
	files := vfs.NewMem()
	j, _, err := reopen(files, Beginning, 0)
	succeed(t, err)
	first, err := add(j, payload(1, 10))
	succeed(t, err)
	second, err := add(j, payload(2, 10))
	succeed(t, err)
	got, err := j.ReadAhead(first, make([]byte, 4096))
	if succeed(t, err); !got.Contains(second) || got.Offset+got.Size != second.Offset+second.Size {
		t.Fatalf("read %+v from a journal that ends with %+v", got, second)
	}
}

func TestARemovedSegmentIsGoneEvenWhileItsFileIsKept(t *testing.T) {
	j, _, err := reopen(vfs.NewMem(), Beginning, 0)
	succeed(t, err)
	first, err := add(j, payload(1, testSegmentSize-100))
	succeed(t, err)
	_, err = add(j, payload(2, 200))
	succeed(t, errors.Join(err, j.Remove(first.Segment)))
	if err := j.Read(first, make([]byte, first.Size)); !errors.Is(err, ErrGone) {
		t.Errorf("got %v, want ErrGone", err)
	}
}

// flaky fails the next sync of a file with whatever is put in next.
type flaky struct {
	vfs.FS
	next chan error
}

type flakyFile struct {
	vfs.File
	next chan error
}

func (f flaky) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.FS.Create(name, category)
	return flakyFile{file, f.next}, err
}

func (f flakyFile) SyncData() error { return f.Sync() }

func (f flakyFile) Sync() error {
	select {
	case err := <-f.next:
		return err
	default:
		return f.File.Sync()
	}
}

func TestAFailedSyncIsFinal(t *testing.T) {
	for what, size := range map[string]int{"of a frame": 10, "of the coming segment": testSegmentSize * 3 / 4} {
		t.Run(what, func(t *testing.T) {
			files := flaky{vfs.NewMem(), make(chan error, 1)}
			j, _, err := reopen(files, Beginning, 0)
			succeed(t, err)
			files.next <- syscall.ENOSPC
			_, err = add(j, payload(1, size))
			succeed(t, err)
			settle(j)
			for range 2 {
				if err := j.Sync(); err == nil || datadir.IsFull(err) || !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
					t.Fatalf("got %v, want a failure that invites no retry", err)
				}
			}
		})
	}
}
