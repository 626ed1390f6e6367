package engines

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

var keyShapes = []struct{ key, partitionBy string }{
	{"i64", ""},
	{"str", ""},
	{"dt", ""},
	{"ts", ""},
	{"tz", ""},
	{"dec9", ""},
	{"dec38", ""},
	{"bin", ""},
	{"fix", ""},
	{"uid", ""},
	{"i32 dec18 dt ts tz str", ""},
	{"dec18 dt tz str", `dt, "hour(tz)", "bucket(4, dec18)", "truncate(2, str)"`},
}

func TestEnginesReadUpsertsByEveryKindOfKey(t *testing.T) {
	for _, encoding := range []string{"position", "equality"} {
		for _, shape := range keyShapes {
			t.Run(encoding+"/"+shape.key, func(t *testing.T) {
				l := newLake(t)
				w, want := upsertByKey(l, named(shape.key), "delete_encoding: "+encoding, "partition_by: ["+shape.partitionBy+"]")
				require.Equal(t, []string{encoding}, l.deleteEncodings())
				if encoding == "equality" && (shape.key == "fix" || shape.key == "uid") {
					w.WaitMessage("set delete_encoding: position")
				} else {
					rig.RequireRows(t, want, l.spark.Scan(table))
				}
				rig.RequireRows(t, want, rig.Scan(t, w.Config, table))
				if encoding == "position" {
					rig.RequireRows(t, want, l.py.Scan(table))
				}
			})
		}
	}
}

func TestPyIcebergReadsUpsertsByTimeOfDay(t *testing.T) {
	l := newLake(t)
	_, want := upsertByKey(l, named("tm"))
	rig.RequireRows(t, want, l.py.Scan(table))
}

// upsertByKey updates, deletes and revives keys, within commits and across them, and returns the rows
// that remain. The column id is no part of the key: it tells the versions of a row apart.
func upsertByKey(l *lake, key []column, settings ...string) (*writer, []rig.Row) {
	var names []string
	count := 5
	for _, c := range key {
		names, count = append(names, c.name), min(count, len(c.parsed(l.t)))
	}
	rows := rowsOf(l.t, key)[:count]
	version := func(i, id int) rig.Row {
		row := maps.Clone(rows[i])
		row["id"] = id
		return row
	}
	keyOnly := maps.Clone(rows[1])
	delete(keyOnly, "id")

	w := l.start(append(settings, "write_mode: upsert", declare(key), "identifier_fields: ["+strings.Join(names, ", ")+"]")...)
	w.commit(inserts(rows...))
	w.commit(updates(version(0, 10), version(0, 20)), deletes(keyOnly, rows[2]))
	w.commit(inserts(version(2, 30)), deletes(version(0, 20)), inserts(version(0, 40)))
	return w, slices.Concat([]rig.Row{version(0, 40), version(2, 30)}, rows[3:])
}

func TestEnginesReadALongRunOfUpserts(t *testing.T) {
	for _, encoding := range []string{"position", "equality"} {
		t.Run(encoding, func(t *testing.T) {
			l, m := newLake(t), newModel()
			w := l.start("write_mode: upsert", "delete_encoding: "+encoding, "identifier_fields: [id, region]", "partition_by: [region]")
			// Enough commits that data and delete manifests are merged, which must keep their sequence numbers.
			for range 120 {
				w.commit(m.churn(0, 60, 4))
			}
			rig.RequireRows(t, m.all(), l.spark.Scan(table))
			if encoding == "position" {
				rig.RequireRows(t, m.all(), l.py.Scan(table))
			}
		})
	}
}

func TestEnginesReadRowsThatMovedBetweenPartitions(t *testing.T) {
	l := newLake(t)
	w := l.start("write_mode: upsert", "identifier_fields: [id]", "partition_by: [region]", "allow_partition_moves: true")
	w.commit(inserts(rig.Rows(t, `{"id":1,"region":"eu"} {"id":2,"region":"eu"} {"id":3,"region":null} {"id":4,"region":"us"}`)...))
	want := rig.Rows(t, `{"id":1,"region":"us"} {"id":2,"region":null} {"id":3,"region":"eu"}`)
	w.commit(updates(want...), deletes(rig.Row{"id": 4}))

	rig.RequireRows(t, want, l.spark.Scan(table))
	rig.RequireRows(t, want, l.py.Scan(table))
	rig.RequireRows(t, want[2:], l.spark.SQL("SELECT * FROM db.t WHERE region = 'eu'"))
}
