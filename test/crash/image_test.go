package crash

import (
	"bytes"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	dataDir    = "/data"
	journalDir = "/data/journal"
	stateDir   = "/data/state"
)

// check and must are for the in-memory file system, which fails only if a test misuses it.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// walk lists what is under dir, in order.
func walk(files vfs.FS, dir string) (dirs, names []string) {
	dirs = []string{dir}
	for _, name := range slices.Sorted(slices.Values(must(files.List(dir)))) {
		if name = path.Join(dir, name); must(files.Stat(name)).IsDir() {
			moreDirs, moreNames := walk(files, name)
			dirs, names = append(dirs, moreDirs...), append(names, moreNames...)
		} else {
			names = append(names, name)
		}
	}
	return dirs, names
}

func sizeOf(files vfs.FS, dir string) (size int64) {
	_, names := walk(files, dir)
	for _, name := range names {
		size += must(files.Stat(name)).Size()
	}
	return size
}

func contents(files vfs.FS) map[string][]byte {
	all := map[string][]byte{}
	_, names := walk(files, "/")
	for _, name := range names {
		f := must(files.Open(name))
		all[name] = make([]byte, must(f.Stat()).Size())
		_, err := io.ReadFull(f, all[name])
		check(errors.Join(err, f.Close()))
	}
	return all
}

// replace gives a file new, synced contents. Its directory is not synced.
func replace(files vfs.FS, name string, data []byte) {
	f := must(files.Create(name, vfs.WriteCategoryUnspecified))
	must(f.WriteAt(data, 0))
	check(errors.Join(f.Sync(), f.Close()))
}

// copyOf returns what a server would see of an image, to recover and spoil.
func copyOf(image vfs.FS) *vfs.MemFS {
	clone := vfs.NewCrashableMem()
	dirs, _ := walk(image, "/")
	for _, dir := range dirs {
		check(clone.MkdirAll(dir, 0o700))
	}
	for name, data := range contents(image) {
		replace(clone, name, data)
	}
	syncDirs(clone)
	return clone
}

func syncDirs(files vfs.FS) {
	dirs, _ := walk(files, "/")
	for _, dir := range dirs {
		f := must(files.OpenDir(dir))
		check(errors.Join(f.Sync(), f.Close()))
	}
}

// afterKill returns an image with all that was written, in which what was not
// synced still is not, so that a later power cut can lose it. CrashClone cannot
// do that: it makes durable whatever it keeps.
func afterKill(files *vfs.MemFS) *vfs.MemFS {
	image := files.CrashClone(vfs.CrashCloneCfg{})
	syncDirs(files)
	old, synced, written := contents(image), contents(files.CrashClone(vfs.CrashCloneCfg{})), contents(files)
	dirs, _ := walk(files, "/")
	for _, dir := range dirs {
		check(image.MkdirAll(dir, 0o700))
	}
	for name := range old {
		if _, kept := written[name]; !kept {
			check(image.Remove(name))
		}
	}
	for name, data := range written {
		if was, existed := old[name]; !existed || !bytes.Equal(was, synced[name]) {
			replace(image, name, synced[name])
		}
		f := must(image.OpenReadWrite(name, vfs.WriteCategoryUnspecified))
		must(f.WriteAt(data, 0))
		check(f.Close())
	}
	return image
}
