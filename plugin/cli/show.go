package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/dustin/go-humanize"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/optimize"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// shownSnapshots is how many of the latest snapshots are printed for people.
const shownSnapshots = 10

// A description is what `table show` prints.
type description struct {
	tableName
	FormatVersion    int               `json:"format_version"`
	Location         string            `json:"location"`
	MetadataLocation string            `json:"metadata_location"`
	Key              []string          `json:"key"`
	PartitionBy      []string          `json:"partition_by"`
	Partitions       int               `json:"partitions"`
	Columns          []describedColumn `json:"columns"`
	Properties       map[string]string `json:"properties"`
	Files            struct {
		Data            fileTotals `json:"data"`
		PositionDeletes fileTotals `json:"position_deletes"`
		EqualityDeletes fileTotals `json:"equality_deletes"`
	} `json:"files"`
	Health    optimize.Health     `json:"health"`
	Snapshots []describedSnapshot `json:"snapshots"`
}

type describedColumn struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Required bool   `json:"required"`
}

type fileTotals struct {
	Files int64 `json:"files"`
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
}

type describedSnapshot struct {
	// ID is text in JSON, since tools that read numbers as doubles would change it.
	ID        int64             `json:"id,string"`
	Time      time.Time         `json:"time"`
	Current   bool              `json:"current"`
	Operation string            `json:"operation"`
	Summary   map[string]string `json:"summary"`
}

func showTable(ctx context.Context, c *call, _ lake.Catalog, view *commit.View) error {
	d := description{
		tableName: tableName(view.Name), FormatVersion: view.Metadata.Version(),
		Location: view.Metadata.Location(), MetadataLocation: view.MetadataLocation,
		Key: append([]string{}, schema.OwnKey(view.Table)...), PartitionBy: partitionBy(view),
		Properties: map[string]string{}, Snapshots: snapshots(view),
	}
	for name, value := range view.Properties {
		d.Properties[name] = scrub(name, value)
	}
	for _, field := range view.Schema.Fields() {
		d.Columns = append(d.Columns, describedColumn{field.Name, schema.TypeName(field.Type), field.Required})
	}
	if err := d.countFiles(ctx, view); err != nil {
		return err
	}
	_, outputs, err := c.outputs()
	if err != nil {
		return err
	}
	d.Health, err = optimize.Examine(ctx, outputs[0].config.Optimize, view)
	if err != nil {
		return err
	}
	return c.print(d, d.write)
}

// partitionBy spells the partition spec as the partition_by field does.
func partitionBy(view *commit.View) []string {
	fields := []string{}
	for _, field := range schema.PartitionsOf(view.Table) {
		fields = append(fields, field.String())
	}
	return fields
}

// snapshots lists them newest first.
func snapshots(view *commit.View) []describedSnapshot {
	all := []describedSnapshot{}
	for _, s := range slices.Backward(view.Metadata.Snapshots()) {
		d := describedSnapshot{ID: s.SnapshotID, Time: time.UnixMilli(s.TimestampMs).UTC(), Current: s.SnapshotID == view.SnapshotID()}
		if s.Summary != nil {
			d.Operation, d.Summary = string(s.Summary.Operation), s.Summary.Properties
		}
		all = append(all, d)
	}
	slices.SortStableFunc(all, func(a, b describedSnapshot) int { return b.Time.Compare(a.Time) })
	return all
}

func (d *description) countFiles(ctx context.Context, view *commit.View) error {
	files, err := view.Files(ctx)
	totals := map[iceberg.ManifestEntryContent]*fileTotals{
		iceberg.EntryContentData:       &d.Files.Data,
		iceberg.EntryContentPosDeletes: &d.Files.PositionDeletes,
		iceberg.EntryContentEqDeletes:  &d.Files.EqualityDeletes,
	}
	partitions := map[string]bool{}
	for _, f := range files {
		t := totals[f.Content]
		t.Files, t.Rows, t.Bytes = t.Files+1, t.Rows+f.Rows, t.Bytes+f.Size
		if f.IsData() {
			partitions[f.Partition.Key] = true
		}
	}
	d.Partitions = len(partitions)
	return err
}

func (d *description) write(w io.Writer) {
	fmt.Fprintf(w, "Table\t%s\n", plain(lake.Name(d.tableName).String()))
	fmt.Fprintf(w, "Format version\t%d\n", d.FormatVersion)
	fmt.Fprintf(w, "Location\t%s\n", plain(d.Location))
	fmt.Fprintf(w, "Key\t%s\n", cmp.Or(plain(strings.Join(d.Key, ", ")), "none"))
	if len(d.PartitionBy) > 0 {
		fmt.Fprintf(w, "Partitions\t%d, by %s\n", d.Partitions, plain(strings.Join(d.PartitionBy, ", ")))
	} else {
		fmt.Fprint(w, "Partitions\tnone\n")
	}

	fmt.Fprint(w, "\nColumns\n")
	for _, c := range d.Columns {
		if c.Required {
			c.Type += " not null"
		}
		fmt.Fprintf(w, "  %s\t%s\n", plain(c.Name), plain(c.Type))
	}

	fmt.Fprint(w, "\nProperties\n")
	for _, key := range slices.Sorted(maps.Keys(d.Properties)) {
		fmt.Fprintf(w, "  %s\t%s\n", plain(key), plain(d.Properties[key]))
	}

	fmt.Fprint(w, "\nFiles\tCount\tRows\tSize\n")
	d.Files.Data.write(w, "data")
	d.Files.PositionDeletes.write(w, "position deletes")
	d.Files.EqualityDeletes.write(w, "equality deletes")

	writeHealth(w, "\nHealth", d.Health)

	fmt.Fprintf(w, "\nSnapshots: %d\tTime\tOperation\tRows added\tDeletes added\n", len(d.Snapshots))
	for _, s := range d.Snapshots[:min(len(d.Snapshots), shownSnapshots)] {
		id := fmt.Sprint(s.ID)
		if s.Current {
			id += " (current)"
		}
		count := func(key string) int { return iceberg.Properties(s.Summary).GetInt(key, 0) }
		fmt.Fprintf(w, "  %s\t%s\t%s\t%d\t%d\n", id, s.Time.Format(time.RFC3339), s.Operation,
			count("added-records"), count("added-position-deletes")+count("added-equality-deletes"))
	}
}

func (t fileTotals) write(w io.Writer, kind string) {
	fmt.Fprintf(w, "  %s\t%d\t%d\t%s\n", kind, t.Files, t.Rows, humanize.IBytes(uint64(t.Bytes)))
}
