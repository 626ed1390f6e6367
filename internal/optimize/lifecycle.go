package optimize

import (
	"cmp"
	"context"
	"encoding/binary"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Covers reports whether the lifecycle applies to a table.
func (l Lifecycle) Covers(name lake.Name) bool {
	if l.Tables == nil {
		return l.Column != "" && name != l.DeadLetters
	}
	return l.Column != "" && l.Tables.MatchString(name.String())
}

func (l Lifecycle) field(view *commit.View) (iceberg.NestedField, error) {
	field, ok := view.Schema.FindFieldByName(l.Column)
	if !ok {
		field, ok = view.Schema.FindFieldByNameCaseInsensitive(l.Column)
	}
	if !ok || vector.NewBatch(view.Schema.Fields()).Column(field.ID) == nil {
		return field, fault.Refuse("%s has no column %q; correct optimize.lifecycle.column, or leave the table out with "+
			"optimize.lifecycle.tables", view.Name, l.Column)
	}
	return field, nil
}

// CheckLifecycle returns what keeps the lifecycle from working on a table that it covers.
func (c Config) CheckLifecycle(view *commit.View) error {
	if c.Engine == DLC { // It also reads dates in text.
		_, err := c.Lifecycle.field(view)
		return err
	}
	_, err := c.Lifecycle.cutoff(view, time.Now())
	return err
}

// cutoff is the value of a time column below which rows have expired.
type cutoff struct {
	field iceberg.NestedField
	// below is in days or microseconds, as the column is.
	below   int64
	literal iceberg.Literal
}

func (l Lifecycle) cutoff(view *commit.View, now time.Time) (cutoff, error) {
	field, err := l.field(view)
	if err != nil {
		return cutoff{}, err
	}
	limit := now.Add(-l.MaxAge)
	_, offset := limit.In(cmp.Or(l.Zone, time.UTC)).Zone()
	wall := limit.Add(time.Duration(offset) * time.Second)
	switch vector.KindOf(field.Type) {
	case vector.TimestampTz:
		return cutoff{field, limit.UnixMicro(), iceberg.TimestampLiteral(limit.UnixMicro())}, nil
	case vector.Timestamp:
		return cutoff{field, wall.UnixMicro(), iceberg.TimestampLiteral(wall.UnixMicro())}, nil
	case vector.Date:
		days := wall.Truncate(day).Unix() / int64(day.Seconds())
		return cutoff{field, days, iceberg.DateLiteral(days)}, nil
	}
	return cutoff{}, fault.Refuse("column %q of %s is %s; set optimize.lifecycle.column to a date, timestamp or timestamptz column",
		field.Name, view.Name, field.Type)
}

// fromManifest tells, without reading a file, whether all of its rows have expired, and whether any may have.
func (c cutoff) fromManifest(view *commit.View, f iceberg.DataFile) (all, some bool) {
	id := c.field.ID
	for _, field := range view.Metadata.PartitionSpecByID(int(f.SpecID())).FieldsBySourceID(id) {
		value, known := vector.Plain(f.Partition()[field.FieldID]).(int64)
		limit := field.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: c.literal, Valid: true})
		if known && limit.Valid && field.Transform.PreservesOrder() {
			if edge, _ := vector.Plain(limit.Val.Any()).(int64); value != edge {
				return value < edge, value < edge
			}
		}
	}
	nulls, counted := f.NullValueCounts()[id]
	lower, bounded := decodeBound(f.LowerBoundValues()[id])
	if (bounded && lower >= c.below) || (counted && nulls == f.Count()) {
		return false, false
	}
	upper, bounded := decodeBound(f.UpperBoundValues()[id])
	return bounded && upper < c.below && counted && nulls == 0, true
}

func decodeBound(b []byte) (int64, bool) {
	switch len(b) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(b))), true
	case 8:
		return int64(binary.LittleEndian.Uint64(b)), true
	}
	return 0, false
}

// expireRows removes the rows that the lifecycle no longer keeps.
func expireRows(ctx context.Context, p *pass) error {
	inv, err := p.inventory(ctx)
	if err != nil {
		return err
	}
	limit, err := p.config.Lifecycle.cutoff(inv.view, time.Now())
	if err != nil {
		return err
	}
	var whole, partly []*dataFile
	err = inv.view.Entries(ctx, func(entry iceberg.ManifestEntry) {
		if f := inv.data[entry.DataFile().FilePath()]; f != nil {
			if all, some := limit.fromManifest(inv.view, entry.DataFile()); all {
				whole = append(whole, f)
			} else if some {
				partly = append(partly, f)
			}
		}
	})
	if err != nil {
		return err
	}
	positions := datafile.Positions{}
	paced, pace := p.budget.pacer(ctx, inv.view)
	for _, f := range partly {
		expired, err := limit.find(ctx, paced, f, pace)
		if err != nil {
			return err
		}
		if n := int64(expired.GetCardinality()); n == f.live() {
			whole = append(whole, f)
		} else if n > 0 {
			positions[f.File] = expired
		}
	}
	return removeRows(ctx, p, inv, whole, positions)
}

// find returns the positions of a file's live rows that have expired.
func (c cutoff) find(ctx context.Context, view *commit.View, f *dataFile, pace func() error) (*roaring.Bitmap, error) {
	columns, err := view.ColumnsWith([]int{c.field.ID})
	if err != nil {
		return nil, err
	}
	expired := roaring.New()
	err = datafile.Read(ctx, view.Table, f.File, columns, nil, func(batch *vector.Vector, first int64) error {
		times := batch.Column(c.field.ID)
		for i := range times.Len() {
			if !times.IsNull(i) && times.Int(i) < c.below {
				expired.Add(uint32(first) + uint32(i))
			}
		}
		return pace()
	})
	return roaring.AndNot(expired, f.deleted()), err
}

// removeRows removes some whole files, and some positions of others.
func removeRows(ctx context.Context, p *pass, inv *inventory, whole []*dataFile, positions datafile.Positions) (err error) {
	// Format version 1 has no delete files, so there the files are copied without those rows.
	var rewrites []*rewrite
	rows := sum(whole, (*dataFile).live)
	for f, expired := range positions {
		rows += int64(expired.GetCardinality())
		if inv.view.Metadata.Version() == 1 {
			rewrites = append(rewrites, &rewrite{inputs: []input{{File: f, deleted: roaring.New(), dropped: expired}}})
			delete(positions, f)
		}
	}
	err = replace(ctx, p, inv.view, 0, rewrites, false)
	if err == nil && !p.dryRun && len(whole)+len(positions) > 0 {
		err = deleteRows(ctx, p, inv.view, whole, positions)
	}
	if err == nil {
		p.work.RowsExpired += rows
	}
	return err
}

func deleteRows(ctx context.Context, p *pass, view *commit.View, whole []*dataFile, positions datafile.Positions) error {
	files, err := deletes.StorePositions(ctx, view, positions)
	if err != nil {
		return err
	}
	return p.commit(ctx, files, func(_ context.Context, now *inventory) (*commit.Change, error) {
		c := &commit.Change{Add: files}
		for f := range positions {
			if now.data[f.Path] == nil {
				return nil, abandon("another writer removed %s", f.Path)
			}
		}
		for _, f := range whole {
			if same := now.data[f.Path]; same == nil || !same.stillDeletes(f.deleted()) {
				return nil, abandon("another writer changed %s", f.Path)
			}
			c.Remove = append(c.Remove, f.File)
		}
		return c, nil
	})
}
