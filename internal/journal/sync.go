package journal

// Synced returns the number of the last durable frame.
func (j *Journal) Synced() uint64 { return j.synced }

// Sync makes every appended frame durable. A failure is final.
func (j *Journal) Sync() error {
	// Two syncs never overlap: the kernel would report a failure to only one.
	if j.syncing != 0 {
		_ = j.FinishSync(<-j.syncDone) // a failure sticks
	}
	if !j.beginSync() {
		return j.broken
	}
	return j.FinishSync(j.active.sync())
}

// StartSync is Sync in the background, while appending goes on. It does nothing
// if one is under way. The appender passes what SyncDone delivers to FinishSync.
func (j *Journal) StartSync() error {
	if j.syncing == 0 && j.beginSync() {
		go func(s *segment) { j.syncDone <- s.sync() }(j.active)
	}
	return j.broken
}

// Syncing reports whether a sync is under way in the background.
func (j *Journal) Syncing() bool { return j.syncing != 0 }

// SyncDone delivers the result of a sync in the background.
func (j *Journal) SyncDone() <-chan error { return j.syncDone }

// FinishSync records the result of a sync.
func (j *Journal) FinishSync(result error) error {
	j.broken = result
	if result == nil {
		j.synced = j.syncing
	}
	j.syncing = 0
	return result
}

func (j *Journal) beginSync() bool {
	if failure := j.unprepared.Load(); failure != nil {
		j.broken = *failure
	}
	if last := j.end.Frame - 1; j.broken == nil && j.synced < last {
		j.syncing = last
	}
	return j.syncing != 0
}
