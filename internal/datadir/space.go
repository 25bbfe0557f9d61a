package datadir

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const reserveFile = "RESERVE"

// Gauge watches the free space. It keeps a reserve file, which it gives up when
// something else fills the disk, so that acknowledgements can still be written
// and space reclaimed.
type Gauge struct {
	dir            *Dir
	limit, reserve uint64
	low, reserved  bool
}

// NewGauge returns a gauge that calls the disk low under limit bytes free.
func (d *Dir) NewGauge(limit, reserve uint64) *Gauge {
	info, err := d.FS.Stat(d.Join(reserveFile))
	return &Gauge{dir: d, limit: max(limit, 2*reserve), reserve: reserve, reserved: err == nil && info.Size() > 0}
}

// Check measures the disk and takes or gives up the reserve.
func (g *Gauge) Check() (low bool, free uint64, err error) {
	usage, err := g.dir.FS.GetDiskUsage(g.dir.Path)
	if err != nil {
		return false, 0, err
	}
	free = usage.AvailBytes
	switch {
	case g.reserved && free < g.reserve:
		g.reserved = false
		err = g.dir.FS.Remove(g.dir.Join(reserveFile))
	case !g.reserved && free >= 3*g.reserve:
		err = g.takeReserve()
	}
	// The margin keeps publishers from being blocked and unblocked in quick turns.
	g.low = free < g.limit || g.low && free < g.limit+g.limit/16
	return g.low, free, err
}

// takeReserve syncs the file, because the start after a power cut may need it.
func (g *Gauge) takeReserve() error {
	path := g.dir.Join(reserveFile)
	f, err := g.dir.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err == nil {
		g.reserved = true
		if err = Allocate(f, int64(g.reserve)); err == nil {
			err = f.Sync()
		}
		err = errors.Join(err, f.Close(), SyncDir(g.dir.FS, g.dir.Path))
	}
	if IsFull(err) {
		return nil // the next check finds the disk low
	}
	return err
}
