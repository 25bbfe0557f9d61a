package journal

import (
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// startWriteback sets the disk to work on a range, without waiting. It makes
// nothing durable, and leaves any error for the sync to report.
func startWriteback(f vfs.File, from, to int64) {
	if fd := f.Fd(); fd != vfs.InvalidFd {
		_ = unix.SyncFileRange(int(fd), from, to-from, unix.SYNC_FILE_RANGE_WRITE)
	}
}
