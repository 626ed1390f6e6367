package ledger

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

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
