// Package datadir guards a node's data directory: one process at a time, a
// format that this build understands, and room to keep working on a full disk.
//
// All disk access in Ferry goes through a vfs.FS, so that tests can crash it.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Format is the version of everything stored in the directory.
const Format = 1

const (
	formatFile = "FORMAT"
	lockFile   = "LOCK"
)

// The subdirectories of the log and of Pebble.
const (
	JournalDir = "journal"
	StateDir   = "state"
)

// Dir is an open, locked data directory.
type Dir struct {
	FS   vfs.FS
	Path string
	lock io.Closer
}

// Open locks the directory, creating it if need be.
func Open(files vfs.FS, path string) (*Dir, error) {
	if err := files.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create data directory %s: %w", path, err)
	}
	d := &Dir{FS: files, Path: path}
	var err error
	if d.lock, err = files.Lock(d.Join(lockFile)); err != nil {
		if _, cannotOpen := errors.AsType[*fs.PathError](err); cannotOpen {
			return nil, fmt.Errorf("cannot use data directory %s: %w", path, err)
		}
		return nil, fmt.Errorf("data directory %s is locked by another Ferry process: stop that one, or choose another directory with --data", path)
	}
	if err := d.checkFormat(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Join returns the path of a file in the directory.
func (d *Dir) Join(names ...string) string {
	return d.FS.PathJoin(append([]string{d.Path}, names...)...)
}

// Close releases the lock.
func (d *Dir) Close() error { return d.lock.Close() }

func (d *Dir) checkFormat() error {
	f, err := d.FS.Open(d.Join(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return d.initialise()
	} else if err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(f, 64))
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil || version < 1:
		return fmt.Errorf("%s holds %q instead of a format version", d.Join(formatFile), text)
	case version > Format:
		return fmt.Errorf("data directory %s has format %d, written by a newer Ferry; this one reads up to format %d: upgrade it", d.Path, version, Format)
	}
	return SyncDir(d.FS, d.Path) // a kill may have come between the file's rename and its sync
}

// initialise writes the format file last, so a crash before it only repeats the work.
func (d *Dir) initialise() error {
	for _, sub := range []string{JournalDir, StateDir} {
		if err := d.FS.MkdirAll(d.Join(sub), 0o700); err != nil {
			return err
		}
		if names, err := d.FS.List(d.Join(sub)); err != nil {
			return err
		} else if len(names) > 0 {
			return fmt.Errorf("%s is not empty but %s is missing: restore that file, or choose another directory with --data", d.Join(sub), d.Join(formatFile))
		}
	}
	if err := d.syncPath(); err != nil {
		return err
	}
	return WriteFile(d.FS, d.Join(formatFile), fmt.Appendf(nil, "%d\n", Format))
}

// syncPath makes the directory and the way to it durable. Any part of that way
// may have been made by an earlier start, which was killed before it could sync.
func (d *Dir) syncPath() error {
	if err := SyncDir(d.FS, d.Path); err != nil {
		return err
	}
	for p := d.Join(); p != d.FS.PathDir(p); p = d.FS.PathDir(p) {
		err := SyncDir(d.FS, d.FS.PathDir(p))
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) {
			break // not a directory that Ferry made, or made one in
		} else if err != nil {
			return err
		}
	}
	return nil
}

// WriteFile durably creates a file, whole or not at all.
func WriteFile(files vfs.FS, path string, data []byte) error {
	temp := path + ".tmp"
	f, err := files.Create(temp, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, files.Remove(temp))
	}
	return Rename(files, temp, path)
}

// Rename durably renames a file within its directory.
func Rename(files vfs.FS, from, to string) error {
	if err := files.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(files, files.PathDir(to))
}

// SyncDir makes a directory's entries durable.
func SyncDir(files vfs.FS, path string) error {
	dir, err := files.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(SyncError(path, dir.Sync()), dir.Close())
}

var errSync = errors.New("cannot sync")

// SyncError describes the result of a sync. A failure is final, whatever its cause:
// the kernel may have dropped the unwritten pages, and a second sync would then
// succeed falsely. So IsFull never holds for it, and no caller tries again.
func SyncError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w %s: %w", errSync, path, err)
}

// Allocate gives a new file its full size, with disk blocks where the file system can.
func Allocate(f vfs.File, size int64) error {
	if err := f.Preallocate(0, size); IsFull(err) {
		return err
	}
	_, err := f.WriteAt([]byte{0}, size-1)
	return err
}

// IsFull reports whether err means that the disk has no room, so that a later try may succeed.
func IsFull(err error) bool {
	return (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && !errors.Is(err, errSync)
}
