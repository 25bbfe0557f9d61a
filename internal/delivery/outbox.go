package delivery

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/journal"
	"github.com/ferrymq/ferry/internal/partition"
	"github.com/ferrymq/ferry/internal/runs"
	"github.com/ferrymq/ferry/internal/shard"
	"github.com/ferrymq/ferry/internal/state"
)

// mailbox is what one shard keeps about another.
//
// A command for the other shard first commits here, in the outbox, under a
// sequence number. It is offered until a receipt commits. The other shard
// applies only the sequence number it expects next, so exactly once.
type mailbox struct {
	outbox    partition.Log // one entry per command
	confirmed uint64        // sent commands below this have been applied
	received  uint64        // how many commands have come the other way
	unsaved   bool
}

// outboxLogs keeps the ids of outbox logs apart from those of queues.
const outboxLogs = 1 << 63

func (m *Machine) mailbox(other shard.ID) *mailbox {
	box := m.mail[other]
	if box == nil {
		box = &mailbox{outbox: partition.Open(m.shard.Space, outboxLogs|uint64(other), 0)}
		m.mail[other] = box
	}
	box.unsaved = true
	return box
}

func (m *Machine) applySend(target shard.ID, c shard.Command, outcome *Outcome) *Outcome {
	sequence := m.mailbox(target).outbox.Append(partition.Entry{Claim: state.Claim{Extent: c.At}}, 1).Start
	if !m.leading {
		return outcome
	}
	return m.offer(target, sequence, c.Data[:len(c.Data)-crc32.Size], outcome)
}

func (m *Machine) offer(target shard.ID, sequence uint64, command []byte, outcome *Outcome) *Outcome {
	outcome = outcome.expect()
	receive := codec.AppendBytes(codec.AppendUints(nil, opReceive, uint64(m.shard.ID), sequence), command)
	m.host.Neighbour(target).Submit(receive, func(result Result) {
		if result.Err == nil {
			m.shard.Note(codec.AppendUints(nil, opReceipt, uint64(target), sequence))
		}
		outcome.finish(result)
	})
	return outcome
}

func (m *Machine) applyReceive(source shard.ID, sequence uint64, c shard.Command, outcome *Outcome) (*Outcome, error) {
	box := m.mailbox(source)
	if sequence < box.received {
		return outcome, nil
	} else if sequence > box.received {
		return nil, fmt.Errorf("command %d from shard %d arrived before command %d", sequence, source, box.received)
	}
	box.received++
	return m.apply(c, outcome)
}

func (m *Machine) applyReceipt(target shard.ID, sequence uint64) {
	for box := m.mailbox(target); box.confirmed <= sequence; box.confirmed++ {
		box.outbox.Drop(box.outbox.Find(box.confirmed))
	}
}

func (m *Machine) resendMail() error {
	for target, box := range m.mail {
		for e := range box.outbox.Parts(runs.Range{Start: box.confirmed, End: box.outbox.Next()}) {
			command, err := m.readSent(e.Extent)
			if err != nil {
				return err
			}
			m.offer(target, e.Start, command, nil)
		}
	}
	return nil
}

// readSent checks what it reads: recovery has checked only the frames that it replayed.
func (m *Machine) readSent(at journal.Extent) ([]byte, error) {
	log, stored := m.shard.Node().Journal(), make([]byte, at.Size)
	if err := log.Read(at, stored); err != nil {
		return nil, err
	}
	end := len(stored) - crc32.Size
	if end < 0 || binary.LittleEndian.Uint32(stored[end:]) != crc32.ChecksumIEEE(stored[:end]) {
		return nil, log.Damaged(at, errors.New("a command in the outbox fails its checksum"))
	}
	return stored[:end], nil
}

func (m *Machine) saveMail() {
	for other, box := range m.mail {
		if box.unsaved {
			box.unsaved = false
			box.outbox.Save()
			m.shard.Space.Set(state.Mail, state.Key(uint64(other)), codec.AppendUints(nil, box.outbox.Next(), box.confirmed, box.received))
		}
	}
}

func (m *Machine) loadMail() error {
	return m.shard.Space.Scan(state.Mail, nil, nil, func(key, value []byte) error {
		other, r := state.KeyID(key, 0), codec.Reader{Rest: value}
		m.mail[shard.ID(other)] = &mailbox{
			outbox:    partition.Open(m.shard.Space, outboxLogs|other, r.Uint()),
			confirmed: r.Uint(),
			received:  r.Uint(),
		}
		return r.Err
	})
}
