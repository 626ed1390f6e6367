package ledger

import (
	"math"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// Dedup finds the replays among one job's changes, and collects what the job adds to the ledger.
//
// A change is a replay if its number is below the watermark, or the table or this job already has its row. An append
// table drops all replays before they are converted. An upsert table drops only those below the watermark there, and
// package fold asks about the rest, since their keys and orders still count. See redo.go for why.
type Dedup struct {
	ledger  *Ledger
	branch  string
	upserts bool
	// Deltas is what the job adds, once Filter has seen all its parts.
	Deltas Deltas
	// replays says that an upsert table already has some of the job's rows.
	replays bool
}

// NewDedup starts a job on a version of its table, which is nil if there is no table yet.
func NewDedup(view *commit.View, branch string, upserts bool) *Dedup {
	return &Dedup{ledger: Open(view), branch: branch, upserts: upserts, Deltas: Deltas{}}
}

// Filter adds a part to the job's deltas, and returns a test for the replays to drop, or nil if there are none.
// It fails the part if a newer process owns its stream.
func (d *Dedup) Filter(p *part.Part) (isReplay func(part.Item) bool, err error) {
	stream := p.Stream()
	if stream == nil {
		return nil, nil
	}
	st, err := d.ledger.Of(stream)
	if st == nil {
		if err == nil {
			p.Failed = Superseded(stream)
		}
		return nil, err
	}
	added := d.Deltas[stream]
	if added == nil {
		added = &delta{numbers: roaring64.New(), branch: d.branch}
		d.Deltas[stream] = added
	}
	added.watermark = max(added.watermark, p.Watermark)
	watermark := max(st.Watermark, p.Watermark)
	added.stagedFrom = watermark
	from, to := p.Numbers()
	defer added.numbers.AddRange(from, to)
	switch {
	case d.upserts:
		added.addUpserts(st, p)
		if from >= watermark {
			return nil, nil
		}
		return func(it part.Item) bool { return it.Number() < watermark }, nil
	// The usual case: the part lies beyond all that the table and the job have.
	case from >= max(watermark, st.End) && (added.numbers.IsEmpty() || from > added.numbers.Maximum()):
		added.fresh.addPart(p)
		return nil, nil
	}
	replayed := make([]bool, len(p.Changes))
	for i := range replayed {
		id := part.Item{Part: p, Index: int32(i)}.ID()
		replayed[i] = id.Number < watermark || st.Contains(added.branch, id) || added.fresh.has(id)
		if !replayed[i] {
			added.fresh.add(id.Number, span{id.Piece, id.Piece + 1})
		}
	}
	return func(it part.Item) bool { return replayed[it.Index] }, nil
}

// addUpserts sorts a part's rows from the watermark on into those that the table has and those that are new.
func (d *delta) addUpserts(st *State, p *part.Part) {
	if d.replay == nil {
		d.replay = &replay{lowest: math.MaxUint64, unlisted: st.Unlisted}
	}
	if from, _ := p.Numbers(); from >= max(d.stagedFrom, st.End) {
		d.fresh.addPart(p)
		return
	}
	for i := range p.Changes {
		id := part.Item{Part: p, Index: int32(i)}.ID()
		switch pieces := (span{id.Piece, id.Piece + 1}); {
		case id.Number < d.stagedFrom:
		case st.Contains(d.branch, id):
			d.replay.stored.add(id.Number, pieces)
		default:
			d.fresh.add(id.Number, pieces)
		}
	}
}

// IsReplay reports whether an upsert table already shows a change, or a later one in its place. Call PlanRedo first.
func (d *Dedup) IsReplay(it part.Item) bool {
	if !d.replays {
		return false
	}
	r := d.replayOf(it)
	return r != nil && r.stored.has(it.ID()) && (it.Number() < r.redo.from || it.Number() >= r.redo.to)
}

// replayOf returns nil for a change that has no number.
func (d *Dedup) replayOf(it part.Item) *replay {
	if added := d.Deltas[it.Stream()]; added != nil {
		return added.replay
	}
	return nil
}

// Passed reports whether the table has stored a change of the same stream with this number or a later one.
func (d *Dedup) Passed(it part.Item) bool {
	if it.Stream() == nil {
		return false
	}
	st, _ := d.ledger.Of(it.Stream())
	return st != nil && it.Number() < st.End
}

// Inherited reports whether an earlier process had got past a change of an upsert table.
func (d *Dedup) Inherited(it part.Item) bool {
	r := d.replayOf(it)
	return r != nil && it.Number() < r.redo.to
}

// Unlisted reports whether an upsert table may have a change although its ledger does not list it.
func (d *Dedup) Unlisted(it part.Item) bool {
	r := d.replayOf(it)
	return r != nil && it.Number() < r.unlisted
}

// delta is what a job adds of one stream.
type delta struct {
	watermark uint64
	// stagedFrom is the watermark by which the job was staged. It writes none of the numbers below.
	stagedFrom uint64
	// numbers are those that the job deals with, and fresh the rows of them that are new to the table, for the output on branch.
	numbers *roaring64.Bitmap
	fresh   rowSet
	branch  string
	// replay is set for an upsert table.
	replay *replay
}

// Deltas is what a job adds of each of its streams.
type Deltas map[*change.Stream]*delta

// writesBelow reports whether the job writes a change that lies below a watermark.
func (d *delta) writesBelow(watermark uint64) bool {
	written := d.numbers.Iterator()
	written.AdvanceIfNeeded(d.stagedFrom)
	return written.HasNext() && written.Next() < watermark
}

// Unrecorded keeps the deltas of jobs that changed nothing, such as a delete of a key with no row. Those make no commit,
// so the stream's next commit records them. Otherwise a replay would take their rows for changes that were never written.
type Unrecorded map[part.StreamName]streamDelta

type streamDelta struct {
	stream *change.Stream
	*delta
}

// AddTo adds to a ledger what is unrecorded of the jobs' streams.
func (u Unrecorded) AddTo(book *Ledger, jobs []Deltas) {
	earlier := Deltas{}
	for _, job := range jobs {
		for stream := range job {
			if kept := u[part.StreamNameOf(stream)]; kept.stream == stream {
				earlier[stream] = kept.delta
			}
		}
	}
	book.Add(earlier)
}

// Note takes in the deltas of an attempt that has ended, with a commit or with nothing to commit.
func (u Unrecorded) Note(jobs []Deltas, committed bool) {
	for _, job := range jobs {
		for stream, added := range job {
			if committed || added.replay == nil {
				delete(u, part.StreamNameOf(stream))
				continue
			}
			kept := u[part.StreamNameOf(stream)]
			if kept.stream != stream {
				kept = streamDelta{stream, &delta{numbers: roaring64.New(), branch: added.branch}}
				u[part.StreamNameOf(stream)] = kept
			}
			kept.watermark = max(kept.watermark, added.watermark)
			kept.numbers.Or(added.numbers)
			kept.numbers.RemoveRange(0, kept.watermark)
			kept.fresh.addAll(&added.fresh)
			kept.fresh.dropBelow(kept.watermark)
		}
	}
}
