package state

import (
	"errors"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferrymq/ferry/internal/datadir"
)

// retryDelay is the pause between tries on a full disk.
const retryDelay = 20 * time.Millisecond

// files is the disk as Pebble sees it. It changes four of Pebble's habits:
//
//   - Pebble takes a damaged manifest for a shorter one, and deletes the tables
//     that it no longer knows. Here removals wait until the state is trusted.
//   - A full disk is fatal to it while it writes the manifest. Here that write waits.
//   - It tries again after some failed syncs, and panics after others. Here
//     each one stops the node.
//   - It creates a manifest, creates a marker that names it and removes the old
//     marker, all under one directory sync. Here each step is durable before the next.
type files struct {
	vfs.FS
	halt    func(error) // never returns
	patient atomic.Bool // not while opening or closing, when nothing would free any space

	mu       sync.Mutex
	trusted  bool
	obsolete []string
}

// orderMarker syncs the directory before a marker is created or removed.
func (f *files) orderMarker(name string) error {
	if !strings.HasPrefix(f.PathBase(name), "marker.") {
		return nil
	}
	return datadir.SyncDir(f, f.PathDir(name))
}

func (f *files) Remove(name string) error {
	if err := f.orderMarker(name); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.trusted || !isTable(name) && !isManifest(f.PathBase(name)) {
		return f.FS.Remove(name)
	}
	f.obsolete = append(f.obsolete, name)
	return nil
}

func isTable(name string) bool    { return strings.HasSuffix(name, ".sst") }
func isManifest(base string) bool { return strings.HasPrefix(base, "MANIFEST") }

func (f *files) trust() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range f.obsolete {
		if err := f.FS.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	f.trusted, f.obsolete = true, nil
	return nil
}

// persist repeats a step for as long as the disk is full. A table's steps are not
// repeated: Pebble deletes the unfinished file, which frees space, and starts again.
func (f *files) persist(name string, step func() error) error {
	for {
		if err := step(); !datadir.IsFull(err) || isTable(name) || !f.patient.Load() {
			return err
		}
		time.Sleep(retryDelay)
	}
}

func (f *files) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := f.orderMarker(name); err != nil {
		return nil, err
	}
	created := &file{files: f, name: name}
	err := f.persist(name, func() (err error) {
		created.File, err = f.FS.Create(name, category)
		return err
	})
	if err != nil {
		return nil, err
	}
	return created, nil
}

func (f *files) OpenDir(name string) (vfs.File, error) {
	dir, err := f.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &file{dir, f, name}, nil
}

type file struct {
	vfs.File
	files *files
	name  string
}

func (f *file) Write(data []byte) (written int, err error) {
	err = f.files.persist(f.name, func() error {
		n, err := f.File.Write(data[written:])
		written += n
		return err
	})
	return written, err
}

func (f *file) Sync() error     { return f.haltOn(f.File.Sync()) }
func (f *file) SyncData() error { return f.haltOn(f.File.SyncData()) }

func (f *file) haltOn(syncErr error) error {
	if syncErr != nil {
		f.files.halt(datadir.SyncError(f.name, syncErr))
	}
	return syncErr
}
