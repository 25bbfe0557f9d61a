package shard

import (
	"fmt"

	"github.com/ferrymq/ferry/internal/codec"
	"github.com/ferrymq/ferry/internal/journal"
)

// replay takes in one frame of the journal after a restart.
func (n *Node) replay(frame journal.Position, body []byte, at journal.Extent) error {
	r := codec.Reader{Rest: body}
	for r.More() {
		item := r.Uint()
		if item == itemPayload {
			r.Bytes()
			continue
		}
		s := n.Shard(ID(r.Uint()))
		if s == nil || s.log == nil {
			return fmt.Errorf("item %d names an unknown shard", item)
		}
		var err error
		switch l := s.log; item {
		case itemEntry:
			e := entry{term: r.Uint(), index: r.Uint(), proposals: make([]proposal, r.Count()), frame: frame}
			for i := range e.proposals {
				data := r.Bytes()
				e.proposals[i].Command = Command{Data: data, At: at.Slice(len(body)-len(r.Rest)-len(data), len(data))}
			}
			err = l.append(e)
		case itemHardState:
			l.progress.Term, l.Vote, l.commit = r.Uint(), r.Uint(), r.Uint()
			err = s.applyThrough(l.commit)
		default:
			err = fmt.Errorf("unknown item %d", item)
		}
		if err != nil {
			return err
		}
	}
	return r.Err
}
