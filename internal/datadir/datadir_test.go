package datadir

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func open(t *testing.T, files vfs.FS, path string) *Dir {
	t.Helper()
	d, err := Open(files, path)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestOpenMakesDurableThePathThatAKilledStartLeft(t *testing.T) {
	files := vfs.NewCrashableMem()
	if err := files.MkdirAll("/var/ferry/data", 0o700); err != nil {
		t.Fatal(err)
	}
	open(t, files, "/var/ferry/data")
	if _, err := files.CrashClone(vfs.CrashCloneCfg{}).Stat("/var/ferry/data/" + formatFile); err != nil {
		t.Errorf("after a power cut: %v", err)
	}
}

func TestOpenCreatesARealDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"./ferry-data", "a/b/", "a/../c", filepath.Join(t.TempDir(), "d", "e")} {
		if err := open(t, vfs.Default, path).Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestOpenRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*Dir) error{
		"locked by another": func(*Dir) error { return nil },
		"newer Ferry":       func(d *Dir) error { return errors.Join(WriteFile(d.FS, d.Join(formatFile), []byte("99")), d.Close()) },
		"instead of a format": func(d *Dir) error {
			return errors.Join(WriteFile(d.FS, d.Join(formatFile), []byte("?")), d.Close())
		},
		"FORMAT is missing": func(d *Dir) error {
			return errors.Join(WriteFile(d.FS, d.Join(JournalDir, "1.log"), nil), d.FS.Remove(d.Join(formatFile)), d.Close())
		},
	} {
		files := vfs.NewMem()
		if err := spoil(open(t, files, "/data")); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(files, "/data"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFailedSyncIsNeverTakenForAFullDisk(t *testing.T) {
	if !IsFull(syscall.ENOSPC) || IsFull(SyncError("file", syscall.ENOSPC)) {
		t.Error("only a write may be tried again")
	}
}
