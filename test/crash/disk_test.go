package crash

import (
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// op is a change that the server is about to make to its disk.
type op struct {
	kind string // create, write, sync, syncdir, rename, remove or mkdir
	path string // for an open file, the name that it was opened by
	data []byte
}

func (o op) is(kind, pathPart string) bool {
	return o.kind == kind && strings.Contains(o.path, pathPart)
}

// A hook sees each op first, one at a time. An error that it returns fails the
// op, unless it is one of those below.
type hook func(op) error

var (
	errPowerCut = errors.New("power cut")
	errKill     = errors.New("kill -9")
	errIgnored  = errors.New("the op does nothing and reports success")
)

// disk is what one run of the server sees of the file system.
//
// A crash takes an image, then stalls every change, so nothing more can become
// durable. Once the ledgers are shut, thaw lets the doomed server clean up.
type disk struct {
	*vfs.MemFS
	crashed, thawed chan struct{}
	image           *vfs.MemFS // set before crashed is closed

	mu       sync.Mutex
	rng      *rand.Rand
	hooks    []hook
	capacity int64 // zero is endless
}

func newDisk(files *vfs.MemFS, seed uint64, hooks ...hook) *disk {
	return &disk{MemFS: files, rng: newRand(seed), hooks: hooks, crashed: make(chan struct{}), thawed: make(chan struct{})}
}

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func (d *disk) watch(h hook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hooks = append(d.hooks, h)
}

func (d *disk) thaw() { close(d.thawed) }

// do runs an op past the hooks. A crash during a write lets a part of it through.
func (d *disk) do(o op, change func(data []byte) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, h := range d.hooks {
		switch err := h(o); {
		case errors.Is(err, errPowerCut), errors.Is(err, errKill):
			if len(o.data) > 0 {
				_ = change(o.data[:d.rng.IntN(len(o.data))]) // nobody lives to hear of a failure
			}
			d.crash(err)
			return change(o.data)
		case errors.Is(err, errIgnored):
			return nil
		case err != nil:
			return err
		}
	}
	return change(o.data)
}

func (d *disk) crash(how error) {
	if errors.Is(how, errKill) {
		d.image = afterKill(d.MemFS)
	} else {
		landed := []int{0, 0, 20, 50, 80, 100}[d.rng.IntN(6)]
		d.image = d.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: landed, RNG: d.rng})
	}
	d.hooks, d.capacity = nil, 0
	close(d.crashed)
	<-d.thawed
}

// synced returns what a power cut would leave at this moment, at the least.
func (d *disk) synced() *vfs.MemFS {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.CrashClone(vfs.CrashCloneCfg{})
}

// leaveFree has something else fill the disk, or give room back.
func (d *disk) leaveFree(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = sizeOf(d.MemFS, "/") + bytes
}

func (d *disk) used(dir string) int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return sizeOf(d.MemFS, dir)
}

const plenty = 1 << 40

func (d *disk) free() int64 {
	if d.capacity == 0 {
		return plenty
	}
	return max(0, d.capacity-sizeOf(d.MemFS, "/"))
}

func (d *disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return vfs.DiskUsage{AvailBytes: uint64(d.free())}, nil
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f := &file{disk: d, path: name, syncKind: "sync"}
	return f.opened(d.do(op{kind: "create", path: name}, func([]byte) (err error) {
		f.File, err = d.MemFS.Create(name, category)
		return err
	}))
}

func (d *disk) OpenReadWrite(name string, category vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	inner, err := d.MemFS.OpenReadWrite(name, category)
	return (&file{File: inner, disk: d, path: name, syncKind: "sync"}).opened(err)
}

func (d *disk) OpenDir(name string) (vfs.File, error) {
	inner, err := d.MemFS.OpenDir(name)
	return (&file{File: inner, disk: d, path: name, syncKind: "syncdir"}).opened(err)
}

func (d *disk) Rename(from, to string) error {
	return d.do(op{kind: "rename", path: from}, func([]byte) error { return d.MemFS.Rename(from, to) })
}

func (d *disk) Remove(name string) error {
	return d.do(op{kind: "remove", path: name}, func([]byte) error { return d.MemFS.Remove(name) })
}

func (d *disk) MkdirAll(name string, mode os.FileMode) error {
	return d.do(op{kind: "mkdir", path: name}, func([]byte) error { return d.MemFS.MkdirAll(name, mode) })
}

type file struct {
	vfs.File
	disk           *disk
	path, syncKind string
	written        int64
}

func (f *file) opened(err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (f *file) Write(data []byte) (int, error) {
	n, err := f.WriteAt(data, f.written)
	f.written += int64(n)
	return n, err
}

// WriteAt writes as much as there is room for, as a real disk does.
func (f *file) WriteAt(data []byte, at int64) (n int, err error) {
	err = f.disk.do(op{"write", f.path, data}, func(data []byte) (err error) {
		fits := min(int64(len(data)), must(f.Stat()).Size()+f.disk.free()-at)
		if fits > 0 {
			n, err = f.File.WriteAt(data[:fits], at)
		}
		if n < len(data) {
			return syscall.ENOSPC
		}
		return err
	})
	return n, err
}

func (f *file) Sync() error {
	return f.disk.do(op{kind: f.syncKind, path: f.path}, func([]byte) error { return f.File.Sync() })
}

func (f *file) SyncData() error { return f.Sync() }
