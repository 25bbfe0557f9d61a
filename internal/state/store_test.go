package state

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ferrymq/ferry/internal/datadir"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openSpace(t *testing.T, files vfs.FS) (*Store, *Space) {
	t.Helper()
	dir, err := datadir.Open(files, "/data")
	succeed(t, err)
	store, err := Open(dir, slog.New(slog.DiscardHandler), func(err error) { t.Error(err) })
	succeed(t, err)
	space, err := store.Space(1)
	succeed(t, err)
	return store, space
}

func flush(t *testing.T, store *Store, space *Space, value string) {
	t.Helper()
	space.Set(Progress, nil, []byte(value))
	succeed(t, space.Commit())
	flushed, err := store.Flush()
	succeed(t, err)
	<-flushed
}

// Each run begins a new manifest, and a power cut may keep any of the directory's unsynced entries.
func TestAPowerCutWhileTheManifestChangesKeepsTheState(t *testing.T) {
	files := vfs.NewCrashableMem()
	store, space := openSpace(t, files)
	flush(t, store, space, "old")
	succeed(t, store.Close())

	files = files.CrashClone(vfs.CrashCloneCfg{})
	var mu sync.Mutex
	var images []*vfs.MemFS
	rng := rand.New(rand.NewPCG(1, 1))
	store, space = openSpace(t, errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for i := 0; i < 10 && strings.Contains(op.Path, "marker."); i++ {
			images = append(images, files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rng}))
		}
		return nil
	})))
	flush(t, store, space, "new")
	succeed(t, store.Close())

	if len(images) == 0 {
		t.Fatal("the manifest never changed")
	}
	for _, image := range images {
		store, space := openSpace(t, image)
		if value, err := space.Get(Progress, nil); string(value) != "old" && string(value) != "new" {
			t.Errorf("got %q, error %v", value, err)
		}
		succeed(t, store.Close())
	}
}

func TestAnyFailedSyncIsReportedAndNeitherPanicsNorHangs(t *testing.T) {
	for failing := int64(1); ; failing++ {
		dir, err := datadir.Open(vfs.NewMem(), "/data")
		succeed(t, err)
		var syncs atomic.Int64
		dir.FS = errorfs.Wrap(dir.FS, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) && syncs.Add(1) == failing {
				return syscall.EIO
			}
			return nil
		}))
		failed := make(chan error, 1)
		store, err := Open(dir, slog.New(slog.DiscardHandler), func(err error) { failed <- err })
		var flushed <-chan struct{}
		if err == nil {
			succeed(t, store.Erase(1))
			flushed, _ = store.Flush() // an error is reported to failed as well
		}
		select {
		case err := <-failed:
			if !errors.Is(err, syscall.EIO) {
				t.Errorf("sync %d failed, and the store reported %v", failing, err)
			}
		case <-flushed:
			if syncs.Load() >= failing || failing == 1 {
				t.Errorf("sync %d of %d was to fail, and the flush succeeded", failing, syncs.Load())
			}
			if store.Close() == nil { // which has a sync of its own
				return
			}
		}
	}
}

func TestCompactionsWaitForRecoveryAndThenRun(t *testing.T) {
	store, space := openSpace(t, vfs.NewMem())
	defer func() { succeed(t, store.Close()) }()
	for range 40 {
		flush(t, store, space, "value")
	}
	if n := store.db.Metrics().Compact.Count; n > 0 {
		t.Fatalf("%d compactions ran before the state was trusted", n)
	}
	succeed(t, store.Trust())
	for deadline := time.Now().Add(30 * time.Second); store.db.Metrics().Compact.Count < 2; {
		if flush(t, store, space, "value"); time.Now().After(deadline) {
			t.Fatal("compactions did not keep running")
		}
	}
}
