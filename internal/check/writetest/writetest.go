// Package writetest tries on a scratch table what a pipeline does to its own: create, append, upsert, read and drop.
package writetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// Subject is that of the findings.
const Subject = "write test"

// The changes are in Debezium's format, which can also spell a delete.
const (
	inserts = `{"op":"c","after":{"id":1,"note":"kept"}}
{"op":"c","after":{"id":2,"note":"to be updated"}}
{"op":"c","after":{"id":3,"note":"to be deleted"}}`
	upserts = `{"op":"u","after":{"id":2,"note":"updated"}}
{"op":"d","before":{"id":3,"note":"to be deleted"}}
{"op":"c","after":{"id":4,"note":"新"}}`
)

var wanted = []string{`{"id":1,"note":"kept"}`, `{"id":2,"note":"updated"}`, `{"id":4,"note":"新"}`}

const (
	// maxFaults is how many errors a write meets before it gives up. A pipeline would never give up.
	maxFaults = 3
	// cleanUpTimeout bounds the removal of the table, which also follows an interrupt.
	cleanUpTimeout = 2 * time.Minute
)

type test struct {
	catalog lake.Catalog
	name    lake.Name
	report  *check.Report
	// created is nil until the table is known to exist.
	created *lake.Table
}

// Run makes a table with a new name in a namespace, reports on each step up to the first that fails, and removes the table.
func Run(ctx context.Context, cat lake.Catalog, namespace string, report *check.Report) {
	name := lake.Name{Namespace: namespace, Table: "dlc_connect_test_" + strings.ToLower(rand.Text()[:12])}
	t := &test{catalog: cat, name: name, report: report}
	for _, step := range []struct {
		what string
		run  func(context.Context) error
	}{
		{"create " + name.String(), t.create},
		{"append 3 rows", t.append},
		{"upsert: update a row, delete one and insert one", t.upsert},
		{"read the rows back and compare them", t.compare},
	} {
		if !t.try(ctx, step.what, step.run) {
			break
		}
	}
	interrupted := ctx.Err() != nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	t.cleanUp(ctx, interrupted)
}

func (t *test) try(ctx context.Context, what string, run func(context.Context) error) bool {
	start := time.Now()
	if err := run(ctx); err != nil {
		t.report.Fail(Subject, fmt.Sprintf("%s: %s", what, strings.TrimPrefix(err.Error(), what+": ")), "")
		return false
	}
	t.report.OK(Subject, "%s (%s)", what, time.Since(start).Round(time.Millisecond))
	return true
}

func (t *test) create(ctx context.Context) error {
	created, err := t.catalog.Create(ctx, t.name, lake.Definition{
		Schema: iceberg.NewSchema(0,
			iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64, Required: true},
			iceberg.NestedField{ID: 2, Name: "note", Type: iceberg.PrimitiveTypes.String}),
		Spec:       iceberg.NewPartitionSpec(),
		Properties: iceberg.Properties{"format-version": "2", lake.AllowPurge: "true"},
	})
	if err == nil {
		t.created = created
	}
	return err
}

func (t *test) append(ctx context.Context) error {
	return t.write(ctx, config.Defaults(), inserts)
}

func (t *test) upsert(ctx context.Context) error {
	settings := config.Defaults()
	settings.Mode, settings.Key, settings.UpgradeTable = config.Upsert, []string{"id"}, true
	return t.write(ctx, settings, upserts)
}

// write takes the path of a pipeline's batch.
func (t *test) write(ctx context.Context, settings config.Settings, changes string) error {
	decoder, err := format.New(format.Options{Format: "debezium"})
	if err != nil {
		return err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var faults atomic.Int32
	s := write.New(write.Options{
		Catalog: t.catalog,
		OnRetry: func(_ lake.Name, _ *fault.Loop, err error) {
			if err != nil && (fault.IsRefusal(err) || faults.Add(1) == maxFaults) {
				giveUp(err)
			}
		},
	})
	defer s.Close(ctx)

	settings.CreateTable = false
	body := []byte(changes)
	target := &route.Target{Name: t.name, Settings: &settings, Fixed: true}
	failed, err := s.Write(ctx, []write.Part{{Target: target, Changes: decoder.Decode(nil, body, nil)}})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return failed[0]
}

func (t *test) compare(ctx context.Context) error {
	loaded, err := t.catalog.Load(ctx, t.name)
	if err != nil {
		return err
	}
	view := commit.NewView(loaded)
	var rows []string
	err = scan.Rows(ctx, view, view.Schema.Fields(), func(live scan.Batch) error {
		for _, i := range live.Index {
			rows = append(rows, string(live.Batch.AppendJSON(nil, int(i))))
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.Sort(rows)
	if !slices.Equal(rows, wanted) {
		return fmt.Errorf("the table holds %v instead of %v; do not trust this catalog with data, and report it", rows, wanted)
	}
	return nil
}

func (t *test) cleanUp(ctx context.Context, interrupted bool) {
	drop := func(ctx context.Context) error { return t.catalog.Drop(ctx, t.name) }
	if t.created == nil { // A create that failed may have made the table all the same.
		err := drop(ctx)
		if err == nil && interrupted {
			err = errors.New("its creation was interrupted, and the catalog may yet carry it out")
		}
		if err != nil {
			t.report.Warn(Subject, fmt.Sprintf("%s may be left behind: %v", t.name, err), "drop it by hand if it exists")
		}
		return
	}
	if !t.try(ctx, "drop "+t.name.String(), drop) {
		t.report.Warn(Subject, t.name.String()+" may be left behind", "drop it by hand")
		return
	}
	location := t.created.Metadata.Location()
	if err := t.removeFiles(ctx, t.created.Store, location); err != nil {
		t.report.Warn(Subject, fmt.Sprintf("the table's files may be left in %s: %v", location, err), "")
	}
}

func (t *test) removeFiles(ctx context.Context, store lake.Store, location string) error {
	// The catalog chose the location. Only the table's random name shows that no other table's files are there.
	if !strings.Contains(location, t.name.Table) {
		return errors.New("that directory is not named after the table, so it may hold other files too")
	}
	var uris []string
	err := store.List(ctx, location, func(o lake.Object) error {
		uris = append(uris, o.URI)
		return nil
	})
	if err != nil {
		return err
	}
	return store.Remove(ctx, uris...)
}
