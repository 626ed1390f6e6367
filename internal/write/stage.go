package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
)

// staged is a job worked out for one version of its table. Making it changes nothing but the table's columns.
type staged struct {
	// view is nil if there is no table, and then nothing to write.
	view   *commit.View
	layout schema.Layout
	ledger ledger
	naming naming

	items   []item
	shapes  []*change.Shape
	aliases map[change.Table]map[string]int
	claims  map[*change.Stream]*claim
	counts  [change.Clear + 1]int
	skipped int
	// replays says that an upsert table holds some of the items.
	replays bool
	// statements are the Alters, which are not among the items.
	statements []item

	bad []badRow
	// tainted says that a bad row has had a hand in the result.
	tainted bool
	// deferred says that a part has been failed for coming too early, after it had a hand in the result.
	deferred bool

	chunks    []*chunk
	slots     []slot
	clears    []clearing
	truncates map[cutoff]order
	// lasting is nil if the job has nothing to do with stored orders.
	lasting *lasting
	// patched says that some values were read from the view's snapshot.
	patched bool
	groups  []*datafile.Group
	files   []iceberg.DataFile
	// storedAt is when storing the files began.
	storedAt time.Time
}

func (st *staged) refuse(it item, err error) { st.bad = append(st.bad, badRow{it, err}) }

// stage works a job out. It refuses nothing on the word of a cached version of the table, which may have been mended.
func (t *table) stage(ctx context.Context, j *job) (*staged, error) {
	view, err := t.load(ctx, j.queued)
	if err != nil {
		return nil, err
	}
	st, err := t.stageOn(ctx, j, view)
	if j.queued || view == nil || err == nil && len(st.bad) == 0 {
		return st, err
	}
	now, loadErr := t.load(ctx, true)
	if loadErr != nil {
		return nil, loadErr
	}
	if err == nil && now != nil && judgesAlike(now, st.view) {
		return st, nil
	}
	return t.stageOn(ctx, j, now)
}

// judgesAlike reports whether two versions of a table refuse the same rows.
func judgesAlike(a, b *commit.View) bool {
	return versionOf(a) == versionOf(b) && a.Metadata.Version() == b.Metadata.Version() && keyorder.InUse(a) == keyorder.InUse(b) && namedAlike(a, b)
}

// stageWhole stages a job that is past leaving bad rows out.
func (t *table) stageWhole(ctx context.Context, j *job) (err error) {
	j.dropSuperseded()
	if j.staged, err = t.stage(ctx, j); err == nil && len(j.staged.bad) > 0 {
		err = &fault.Refusal{Err: describe(j.staged.bad)}
	}
	return err
}

// stageOn returns no result with an error, since a batch's next attempt keeps whatever has been staged.
func (t *table) stageOn(ctx context.Context, j *job, view *commit.View) (*staged, error) {
	if !j.queued {
		j.recalled = recollection{truncates: t.memory.truncates}
	}
	st := &staged{view: view, ledger: ledger{view: view}, claims: map[*change.Stream]*claim{}, truncates: j.recalled.truncates}
	if err := t.fill(ctx, st, j); err != nil {
		return nil, err
	}
	if st.deferred {
		return t.stageOn(ctx, j, st.view)
	}
	return st, nil
}

func (t *table) fill(ctx context.Context, st *staged, j *job) (err error) {
	if err := t.choose(st, j); err != nil {
		return err
	}
	if err := t.followStatements(ctx, st, j); err != nil || len(st.items) == 0 {
		return err
	}
	t.keyFrom(st.shapes)
	if st.view == nil {
		if st.view, err = t.create(ctx, t.draftOf(st, st.items), st.naming.properties()); errors.As(err, &schema.UnseenError{}) {
			st.refuseAll(err)
			return nil
		} else if err != nil {
			return err
		}
	}
	if st.view, st.layout, err = t.ready(ctx, st.view, st.shapes); err != nil {
		return err
	}
	if st.aliases, err = owners.Aliases(st.view.Metadata, st.shapes); err != nil {
		return err
	}
	if err := t.convert(ctx, st); err != nil {
		return err
	}
	if t.settings.Upserts() {
		st.planRedo()
		err = t.fold(ctx, st, j)
	} else {
		t.gather(st)
	}
	if err == nil && len(st.clears) > 0 {
		err = t.checkClears(ctx, st, j)
	}
	return err
}

// refuseAll deals with rows from which no table can be made. A truncate has nothing to do then.
func (st *staged) refuseAll(err error) {
	syntax := vector.NewConverter(nil, vector.Options{IgnoreUnknown: true})
	for _, it := range st.items {
		c := it.change()
		if it.empties() {
			continue
		}
		if _, own := syntax.Append(c.Row, c.Shape, vector.AbsentIsNull); own != nil {
			st.refuse(it, own)
		} else {
			st.refuse(it, errors.Unwrap(err))
		}
	}
	st.items = nil
}

// draftOf asks for the columns of some rows, and for all that the job's sources declare.
func (t *table) draftOf(st *staged, items []item) *schema.Draft {
	draft := schema.NewDraft(t.settings)
	if st.view != nil {
		draft.Extend(st.view.Schema)
	}
	for _, shape := range st.shapes {
		draft.Declare(shape)
	}
	var hinted *Part
	for _, it := range items {
		draft.Observe(it.change().Row, it.change().Shape)
		if it.Hints != nil && it.Part != hinted {
			hinted = it.Part
			it.Hints(draft.Hint)
		}
	}
	return draft
}

// choose lists the changes that are to be written: not those that the table holds already, nor the bad ones.
func (t *table) choose(st *staged, j *job) error {
	total := 0
	for _, p := range j.parts {
		total += len(p.Changes)
	}
	st.items = make([]item, 0, total)
	shapes := map[*change.Shape]bool{}
	var last *change.Shape
	for _, p := range j.parts {
		if p.failed != nil {
			continue
		}
		holds, err := t.claim(st, p)
		if err != nil {
			return err
		}
		for i := 0; i < len(p.Changes) && p.failed == nil; i++ {
			it, c := item{p, int32(i)}, &p.Changes[i]
			if holds != nil && holds(it) {
				st.skipped++
				continue
			}
			if p.aside != nil && p.aside[it.index] || !t.admit(st, it) {
				continue
			}
			if c.Shape != last && !shapes[c.Shape] {
				shapes[c.Shape], st.shapes = true, append(st.shapes, c.Shape)
			}
			last, st.items = c.Shape, append(st.items, it)
		}
	}
	return nil
}

// claim adds a part's numbers to the job's claims. It returns a test for the rows that need not be written, or nil if all must.
func (t *table) claim(st *staged, p *Part) (holds func(item) bool, err error) {
	stream := p.stream()
	if stream == nil {
		return nil, nil
	}
	h, err := st.ledger.of(stream)
	if h == nil {
		if err == nil {
			p.failed = superseded(stream)
		}
		return nil, err
	}
	c := st.claims[stream]
	if c == nil {
		c = &claim{numbers: roaring64.New(), branch: t.sink.options.Branch}
		st.claims[stream] = c
	}
	c.floor = max(c.floor, p.floor)
	floor := max(h.Watermark, p.floor)
	c.skipped = floor
	from, to := p.numbers()
	defer c.numbers.AddRange(from, to)
	dealtWith := func(id rowID) bool { return id.number < floor || h.holds(c.branch, id) }
	switch {
	case t.settings.Upserts():
		c.claimUpserts(h, p)
		if from >= floor {
			return nil, nil
		}
		return func(it item) bool { return it.number() < floor }, nil
	case from >= max(floor, h.End) && (c.numbers.IsEmpty() || from > c.numbers.Maximum()):
		p.addTo(&c.fresh)
		return nil, nil
	}
	replayed := make([]bool, len(p.Changes))
	for i := range replayed {
		id := item{p, int32(i)}.id()
		replayed[i] = dealtWith(id) || c.fresh.has(id)
		if !replayed[i] {
			c.fresh.add(id.number, span{id.piece, id.piece + 1})
		}
	}
	return func(it item) bool { return replayed[it.index] }, nil
}

// admit reports whether a change's operation is one for this table to carry out.
func (t *table) admit(st *staged, it item) bool {
	c := it.change()
	switch {
	case c.Err != nil:
		st.refuse(it, c.Err)
	case st.naming.admit(st.view, it) != nil:
		st.refuse(it, st.naming.verdict)
	case c.Op == change.Alter:
		st.statements = append(st.statements, it)
	case c.Replaced && !t.settings.Upserts():
		// The new row answers for the update.
	case (c.Op == change.Update || c.Op == change.Delete) && !t.settings.Upserts():
		remedy := "set write_mode: upsert with identifier_fields"
		if st.view != nil && schema.NeedsUpgrade(st.view.Table) {
			remedy += ", and " + schema.UpgradeRemedy(st.view.Table)
		} else if st.view == nil {
			remedy += " and upgrade_table: true"
		}
		st.refuse(it, fmt.Errorf("the operation is %s, and write_mode append only adds rows: %s; "+
			"or set format_options.audit: true to keep every change as a row", c.Op, remedy))
	case c.Op != change.Truncate:
		return true
	default:
		return t.admitsTruncate(st, it)
	}
	return false
}

// gather lists an append table's rows.
func (t *table) gather(st *staged) {
	rows := make([]datafile.Rows, len(st.chunks))
	for i, c := range st.chunks {
		rows[i] = datafile.Rows{Batch: c.batch, Index: c.batch.All()}
	}
	for i, c := range st.chunks {
		for _, e := range c.entries {
			if st.counts[e.change().Op]++; e.row >= 0 {
				continue
			}
			clear := t.clearingFor(e.item, nil)
			st.clears = append(st.clears, clear)
			for k, earlier := range st.chunks[:i+1] {
				gone := make([]bool, earlier.batch.Len())
				for _, other := range earlier.entries {
					if other.item == e.item {
						break
					}
					if other.row >= 0 {
						gone[other.row] = clear.takes(other.change().Shape)
					}
				}
				rows[k].Index = slices.DeleteFunc(rows[k].Index, func(row int32) bool { return gone[row] })
			}
		}
	}
	st.groups = datafile.Split(st.view.Spec, rows)
}
