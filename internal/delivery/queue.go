package delivery

import (
	"encoding/binary"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/partition"
	"github.com/ferrymq/ferry/internal/record"
	"github.com/ferrymq/ferry/internal/runs"
	"github.com/ferrymq/ferry/internal/shard"
	"github.com/ferrymq/ferry/internal/state"
)

const laneShift = 56

// settleStep is the most messages that one command removes in bulk, so that
// purging millions does not hold up the loop.
const settleStep = 1 << 14

// Queue is a queue's state. This file has the replicated layer.
type Queue struct {
	ID       uint64
	machine  *Machine
	settings Settings
	encoded  []byte // settings, as stored
	unsaved  bool

	lanes     []*lane // nil until used
	open      runs.Set
	openBytes uint64
	mortal    bool // whether any open message may have a time to live of its own
	returns   runs.Map[uint32]

	leader
}

type lane struct {
	log partition.Log
	// Nothing at or past mark has been delivered; see marks.go.
	mark uint64
	marker
}

// Shard returns the id of the shard that holds the queue.
func (q *Queue) Shard() shard.ID { return q.machine.shard.ID }

func laneStart(position uint64) uint64 { return position >> laneShift << laneShift }

// lane returns the lane that a position lies in.
func (q *Queue) lane(position uint64) *lane {
	i := int(position >> laneShift)
	if i >= len(q.lanes) {
		q.lanes = append(q.lanes, make([]*lane, i+1-len(q.lanes))...)
	}
	if q.lanes[i] == nil {
		q.lanes[i] = &lane{log: partition.Open(q.machine.shard.Space, q.ID, laneStart(position)), mark: laneStart(position)}
	}
	return q.lanes[i]
}

func (q *Queue) eachLane(yield func(*lane) bool) {
	for _, l := range q.lanes {
		if l != nil && !yield(l) {
			return
		}
	}
}

func (q *Queue) touch() {
	if !q.unsaved {
		q.unsaved = true
		q.machine.unsaved = append(q.machine.unsaved, q)
	}
}

// Create adds a queue, unless it exists.
func (m *Machine) Create(id uint64, settings Settings, done func(Result)) {
	m.Submit(append(codec.AppendUints(nil, opCreate, id), codec.Marshal(settings)...), done)
}

func (m *Machine) applyCreate(id uint64, settings []byte) error {
	if m.queues[id] != nil {
		return nil
	}
	q := &Queue{ID: id, machine: m}
	if err := q.setSettings(settings); err != nil {
		return err
	}
	m.queues[id] = q
	q.touch()
	if m.leading {
		q.lead()
	}
	return nil
}

func (q *Queue) setSettings(encoded []byte) error {
	q.encoded = append([]byte{}, encoded...)
	return codec.Unmarshal(encoded, &q.settings)
}

// Drop cancels a queue's consumers and removes it, a step at a time.
func (m *Machine) Drop(id uint64) {
	m.shard.Lock()
	defer m.shard.Unlock()
	if q := m.queues[id]; q != nil {
		q.dismiss()
	}
	m.shard.Propose(shard.Command{Data: codec.AppendUints(nil, opDrop, id)}, func(_ any, err error) {
		if err == nil && m.Queue(id) != nil {
			m.Drop(id)
		}
	})
}

func (m *Machine) applyDrop(q *Queue) {
	if q == nil {
		return
	}
	budget := uint64(settleStep)
	for run := range q.open.All() {
		if budget == 0 {
			return
		}
		part := run.Prefix(budget)
		q.applySettle(part)
		budget -= part.Len()
		if part != run.Range {
			return
		}
	}
	delete(m.queues, q.ID)
	m.shard.Space.Delete(state.Queues, state.Key(q.ID))
}

func (m *Machine) applyPublish(r *reader, outcome *Outcome) (*Outcome, error) {
	if len(r.Rest) < publishFixed {
		return nil, codec.ErrMalformed
	}
	e := partition.Entry{Stamp: int64(binary.LittleEndian.Uint64(r.Rest)), Bytes: binary.LittleEndian.Uint64(r.Rest[8:])}
	r.Rest = r.Rest[publishFixed-1:]
	e.TTL = int64(r.Uint()) + partition.NoTTL
	forced, count := r.Uint() != 0, r.Count()
	targets := r.Reader
	for range 2 * count {
		r.Uint()
	}
	batch := record.Batch(r.Rest)
	r.Rest = nil
	if len(batch) < record.HeaderSize {
		return nil, codec.ErrMalformed
	}
	e.Claim = state.Claim{Extent: r.locate(batch).At, Others: uint32(count - 1)}
	readers, summed := 0, false
	for range count {
		q, lane := m.queues[targets.Uint()], targets.Uint()
		if q == nil {
			continue // deleted since the message was routed
		}
		if q.settings.MaxBytes != Unlimited && !summed {
			e.Totals, summed = bodyTotals(batch), true
		}
		stored := q.lane(lane<<laneShift).log.Append(e, batch.Count())
		q.open.Add(stored)
		q.openBytes += e.Bytes
		q.mortal = q.mortal || e.TTL != partition.NoTTL
		q.touch()
		if m.leading {
			outcome = q.arrive(stored, e.Bytes, forced, outcome)
		}
		readers += min(1, len(q.consumers))
	}
	if owner, local := r.whole.Origin.(*Publication); local {
		m.cache.keep(recentBatch{e.Extent, batch, owner, readers})
	}
	return outcome, nil
}

// bodyTotals returns the running sum of a batch's body sizes, or nil if they are all equal.
func bodyTotals(batch record.Batch) []uint32 {
	totals, records := make([]uint32, batch.Count()), batch.Records()
	var r record.Record
	sum, even := uint32(0), true
	for i := range totals {
		_ = records.Next(&r) // the gateway built or validated the batch
		sum += uint32(len(r.Value))
		totals[i] = sum
		even = even && sum == totals[0]*uint32(i+1)
	}
	if even {
		return nil
	}
	return totals
}

func (q *Queue) applySettle(r runs.Range) {
	for run := range q.open.Within(r) {
		q.open.Delete(run.Range)
		log := &q.lane(run.Start).log
		for e, part := range log.Parts(run.Range) {
			q.openBytes -= e.Weigh(part)
			q.withdraw(e, part)
			if part == e.Range || !q.open.Overlaps(e.Range) {
				log.Drop(e)
			}
		}
	}
	q.returns.Delete(r)
	q.returned.Delete(r)
	q.touch()
	if q.open.Len() == 0 {
		q.mortal = false
		q.forgetWindows()
	}
}

func (q *Queue) applyReturned(r runs.Range, times uint32) {
	for run := range q.open.Within(r) {
		q.returns.Put(run.Range, times)
	}
	q.touch()
}

func (q *Queue) forgetWindows() {
	for l := range q.eachLane {
		l.log.Forget()
	}
}

// A stored queue is its settings, its open bytes, mortal, then three lists, each ended by
// a zero: lanes (1, next, mark), open runs (length, gap from the last) and
// returns (length, start, times).
func (q *Queue) save() {
	b := codec.AppendUints(codec.AppendBytes(q.machine.scratch[:0], q.encoded), q.openBytes, codec.Bool(q.mortal))
	for l := range q.eachLane {
		l.log.Save()
		b = codec.AppendUints(b, 1, l.log.Next(), l.mark)
	}
	b = append(b, 0)
	end := uint64(0)
	for run := range q.open.All() {
		b, end = codec.AppendUints(b, run.Len(), run.Start-end), run.End
	}
	b = append(b, 0)
	for run := range q.returns.All() {
		b = codec.AppendUints(b, run.Len(), run.Start, uint64(run.Value))
	}
	q.machine.scratch = append(b, 0)
	q.machine.shard.Space.Set(state.Queues, state.Key(q.ID), q.machine.scratch)
}

func (q *Queue) decode(value []byte) error {
	r := codec.Reader{Rest: value}
	if err := q.setSettings(r.Bytes()); err != nil {
		return err
	}
	q.openBytes, q.mortal = r.Uint(), r.Uint() != 0
	for r.Uint() != 0 {
		next := r.Uint()
		*q.lane(next) = lane{log: partition.Open(q.machine.shard.Space, q.ID, next), mark: r.Uint()}
	}
	end := uint64(0)
	for n := r.Uint(); n != 0; n = r.Uint() {
		run := runs.Of(end+r.Uint(), n)
		q.open.Add(run)
		end = run.End
	}
	for n := r.Uint(); n != 0; n = r.Uint() {
		q.returns.Put(runs.Of(r.Uint(), n), uint32(r.Uint()))
	}
	return r.Err
}
