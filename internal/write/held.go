package write

import (
	"encoding/json"
	"maps"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

// A table has one such property for each pipeline that writes numbered changes to it. It is set in the commit
// that stores them, and being a property it outlives the snapshot.
const (
	streamsProperty = owners.StreamsPrefix
	streamsVersion  = 2
)

type streamsRecord struct {
	Version int              `json:"version"`
	Streams map[string]*held `json:"streams"`
}

// held is what a table holds of one stream.
type held struct {
	Generation string `json:"generation,omitempty"`
	Epoch      uint64 `json:"epoch"`
	// Every number below Watermark is dealt with, and none from End on is stored.
	Watermark uint64 `json:"floor,omitempty"`
	End       uint64 `json:"end,omitempty"`
	// Rows holds the stored rows from Watermark on, by the branch of the output that wrote them.
	Rows map[string]*rowSet `json:"rows,omitempty"`
	// Above holds numbers from Watermark on whose rows are all stored, as a portable 64-bit Roaring bitmap. Only version 1
	// added to it, so it empties as the floor rises.
	Above []byte `json:"above,omitempty"`
	// Inherited is End as the owner found it. An upsert table writes again the rows that it holds from RedoFrom up
	// to there, and Rows lacks those below Unlisted, which version 1 wrote. See replay.go.
	Inherited uint64  `json:"inherited,omitempty"`
	RedoFrom  *uint64 `json:"redo_from,omitempty"`
	Unlisted  uint64  `json:"unlisted,omitempty"`
	// Unread lists, in order, the numbers that the table has passed and was never offered. See unread.go.
	Unread []unread `json:"unread,omitempty"`
	// Stored says that some generation has stored a change.
	Stored bool `json:"stored,omitempty"`

	above *roaring64.Bitmap
}

// rowsOf returns the rows that one output has stored.
func (h *held) rowsOf(branch string) *rowSet {
	if h.Rows == nil {
		h.Rows = map[string]*rowSet{}
	}
	if h.Rows[branch] == nil {
		h.Rows[branch] = &rowSet{}
	}
	return h.Rows[branch]
}

// holds reports whether one output is known to have dealt with a row.
func (h *held) holds(branch string, id rowID) bool {
	return id.number < h.Watermark || h.above.Contains(id.number) || h.rowsOf(branch).has(id)
}

// claim is what a job adds of one stream.
type claim struct {
	floor uint64
	// skipped is the floor by which the job was staged. It writes none of the numbers below.
	skipped uint64
	// numbers are those that the job deals with, and fresh the rows of them that are new to the table, for the output on branch.
	numbers *roaring64.Bitmap
	fresh   rowSet
	branch  string
	// replay is set for an upsert table.
	replay *replay
}

// writesBelow reports whether the job writes a change that lies below a floor.
func (c *claim) writesBelow(floor uint64) bool {
	written := c.numbers.Iterator()
	written.AdvanceIfNeeded(c.skipped)
	return written.HasNext() && written.Next() < floor
}

// ledger reads and updates a table's records of streams.
type ledger struct {
	view    *commit.View
	records map[string]*streamsRecord
	// fenced says that a stream has a new owner or generation, which must be recorded even if no row changes.
	fenced bool
}

func superseded(s *change.Stream) error { return fault.Superseded(s.Pipeline) }

// of returns what the table holds of the stream's generation. It returns nil if a newer process has written.
func (l *ledger) of(s *change.Stream) (*held, error) {
	record, err := l.record(s.Pipeline)
	if err != nil {
		return nil, err
	}
	h := record.Streams[s.Name]
	jumped := h != nil && h.Epoch < s.Jump.Epoch
	if jumped {
		if err := l.checkJump(h, s); err != nil {
			return nil, err
		}
	}
	switch {
	case h != nil && h.Epoch > s.Epoch:
		s.Supersede()
		return nil, nil
	case h == nil || h.Generation != s.Generation:
		h = &held{Generation: s.Generation, Epoch: s.Epoch, Stored: h != nil && h.Stored}
		record.Streams[s.Name], l.fenced = h, true
	case h.Epoch < s.Epoch:
		h.handOver(s.Epoch)
		l.fenced = true
	}
	if h.above == nil {
		if err := l.open(h, s); err != nil {
			return nil, err
		}
	}
	if jumped {
		h.jumpTo(s.Jump.To, l.upserts())
	}
	return h, nil
}

// open completes a stream's record when it is first asked for.
func (l *ledger) open(h *held, s *change.Stream) error {
	h.above = roaring64.New()
	if len(h.Above) > 0 {
		if err := h.above.UnmarshalBinary(h.Above); err != nil {
			return l.damaged(s.Pipeline, err)
		}
	}
	if l.view == nil {
		return nil
	}
	settled, err := owners.Of(l.view.Properties).Watermark(s)
	h.Watermark = max(h.Watermark, settled)
	return err
}

func (l *ledger) record(pipeline string) (*streamsRecord, error) {
	if r := l.records[pipeline]; r != nil {
		return r, nil
	}
	r := &streamsRecord{Version: streamsVersion, Streams: map[string]*held{}}
	if l.view != nil && l.view.Properties[streamsProperty+pipeline] != "" {
		if err := json.Unmarshal([]byte(l.view.Properties[streamsProperty+pipeline]), r); r.Version > streamsVersion {
			return nil, fault.Refuse("table %s: a newer dlc-connect has recorded its progress there, in format version %d: upgrade this one", l.view.Name, r.Version)
		} else if err != nil {
			return nil, l.damaged(pipeline, err)
		}
	}
	if l.records == nil {
		l.records = map[string]*streamsRecord{}
	}
	l.records[pipeline] = r
	return r, nil
}

func (l *ledger) damaged(pipeline string, err error) error {
	return fault.Refuse("table %s: its property %q is damaged (%w): restore it, or unset it and accept that a replay may append rows twice",
		l.view.Name, streamsProperty+pipeline, err)
}

// admits reports whether the table can take a job's claims. The floor is checked again here, because an older
// process writes on until a newer one's first commit:
//
//  1. The newer process stages the changes 100 to 199, with the floor at 100.
//  2. The older one commits up to 299, and raises the floor to 300.
//  3. The newer one commits its job, which puts old values back, and then skips the changes that would mend them.
func (l *ledger) admits(claims map[*change.Stream]*claim) (bool, error) {
	for stream, c := range claims {
		// An earlier job may have been dropped as superseded, and this one would overtake it.
		if stream.Superseded() {
			return false, nil
		}
		h, err := l.of(stream)
		if h == nil || c.writesBelow(h.Watermark) || !c.replay.stands(h) {
			return false, err
		}
		if c.fresh.touches(h.above) || h.rowsOf(c.branch).intersects(&c.fresh) {
			return false, nil
		}
	}
	return true, nil
}

// add records claims that admits has passed.
func (l *ledger) add(claims map[*change.Stream]*claim) {
	for stream, c := range claims {
		h, _ := l.of(stream)
		if h == nil || c.numbers.IsEmpty() {
			continue
		}
		h.offered(stream, c)
		h.Watermark, h.End, h.Stored = max(h.Watermark, c.floor), max(h.End, c.numbers.Maximum()+1), true
		h.rowsOf(c.branch).addAll(&c.fresh)
		c.replay.record(h)
		h.above.RemoveRange(0, h.Watermark)
		for _, rows := range h.Rows {
			rows.dropBelow(h.Watermark)
		}
	}
}

// write puts the records that have been read into a commit's properties.
func (l *ledger) write(properties iceberg.Properties) error {
	for pipeline, r := range l.records {
		for _, h := range r.Streams {
			if h.above == nil {
				continue
			}
			maps.DeleteFunc(h.Rows, func(_ string, rows *rowSet) bool { return rows.isEmpty() })
			var err error
			if h.Above, err = marshalBitmap(h.above); err != nil {
				return err
			}
		}
		r.Version = streamsVersion
		text, err := json.Marshal(r)
		if err != nil {
			return err
		}
		properties[streamsProperty+pipeline] = string(text)
	}
	return nil
}
