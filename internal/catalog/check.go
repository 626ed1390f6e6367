package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/dlc"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Check tries what a pipeline will need of cat, which Open returned for c: reading the catalog, taking a lock, and
// writing, reading, listing and deleting a file where the tables are or will be. With no tables it tries where
// a new one would go. It changes no table, and leaves reporting on one that cannot be loaded to the caller.
func Check(ctx context.Context, c Config, cat lake.Catalog, tables []lake.Name, report *check.Report) {
	c = c.withDefaults()
	for _, key := range slices.Sorted(maps.Keys(c.Properties)) {
		if kind := kinds[c.Type]; !kind.anyProperty && !slices.Contains(kind.properties, key) {
			report.Warn("catalog", fmt.Sprintf("the %s catalog does not use the property %s", c.Type, key), "remove it from catalog.properties")
		}
	}
	o := cat.(*opened)
	if c.Type == DLC {
		checkAccount(ctx, c, o.transport, report)
	}
	if len(tables) == 0 {
		tables = []lake.Name{{Namespace: "default", Table: "dlc_connect_check"}}
	}
	if _, err := cat.List(ctx, tables[0].Namespace); !report.Passed("catalog", err) {
		return
	}
	report.OK("catalog", "tables can be listed")
	pointers, _ := o.Catalog.(*pointer.Catalog)
	if onDLC, ok := o.Catalog.(*dlc.Catalog); ok {
		pointers = onDLC.Catalog
	}
	if pointers != nil {
		if locking, ok := pointers.Registry.(*metastore.Registry); ok && report.Passed("catalog", locking.TryLock(ctx, tables[0])) {
			report.OK("catalog", "tables can be locked")
		}
	}
	checkStorage(ctx, c, cat, pointers, tables, report)
}

// checkStorage tries one table of each directory: a whole database's would take long, and say the same.
func checkStorage(ctx context.Context, c Config, cat lake.Catalog, pointers *pointer.Catalog, tables []lake.Name, report *check.Report) {
	tried := map[string]bool{}   // The directories that have been tried.
	located := map[string]bool{} // The namespaces for which a new table's location has been asked.
	unplaced := false            // Whether some table has no location until it is created.
	for _, name := range tables {
		var (
			location     string
			store        lake.Store
			serverCleans bool
		)
		switch t, err := cat.Load(ctx, name); {
		case err == nil:
			location, store, serverCleans = t.Metadata.Location(), t.Store, t.ServerCleans
		case !errors.Is(err, lake.ErrNoTable), located[name.Namespace]:
			continue
		case pointers == nil:
			unplaced = true
			continue
		default:
			located[name.Namespace] = true
			location, err = pointers.Registry.Locate(ctx, name)
			if err != nil && c.Engine != "" { // The engine chooses a location, so a run does not ask for one.
				unplaced = true
				continue
			}
			if err != nil {
				report.Fail("storage", fmt.Sprintf("find a location for %s: %v", name, err), "")
				return
			}
			store = pointers.Stores(location)
		}
		// What comes before the @ of a lakefs:// location can differ from table to table.
		dir := path.Dir(lakeFSPrefix.ReplaceAllLiteralString(location, ""))
		if !tried[dir] {
			tried[dir] = true
			checkLocation(ctx, c, store, location, serverCleans, report)
		}
	}
	if unplaced && len(tried) == 0 {
		report.Warn("storage", "not checked: the catalog chooses a table's location and keys only when it is created",
			"check again once a table exists")
	}
}

func checkLocation(ctx context.Context, c Config, store lake.Store, location string, serverCleans bool, report *check.Report) {
	var keysUsed, remedy string
	if c.Type == DLC {
		keysUsed, remedy = describeKeys(c, location)
	}
	switch err := probe(ctx, store, location); {
	case err == nil && serverCleans:
		report.OK("storage", "a file can be written and read in %s, where the service removes unneeded files itself", location)
	case err == nil:
		report.OK("storage", "a file can be written, read, listed and deleted in %s%s", location, keysUsed)
	case fault.IsRefusal(err):
		report.Fail("storage", err.Error()+keysUsed, remedy)
	default:
		report.Fail("storage", err.Error()+keysUsed, "")
	}
}

// probe writes, reads, lists and removes one small file in a table's location.
func probe(ctx context.Context, store lake.Store, location string) error {
	content := []byte(rand.Text())
	dir := lake.Join(location, "data")
	uri := lake.Join(dir, "check-"+string(content)+".parquet") // Table buckets take only the names of tables' files.
	if err := store.Put(ctx, uri, content); err != nil {
		return err
	}
	read, err := store.Get(ctx, uri)
	if err == nil && !bytes.Equal(read, content) {
		err = fmt.Errorf("read %s: it does not hold what was written", uri)
	}
	enough := errors.New("listed")
	if listErr := store.List(ctx, dir, func(lake.Object) error { return enough }); !errors.Is(listErr, enough) {
		err = cmp.Or(err, listErr)
	}
	return errors.Join(err, store.Remove(ctx, uri))
}
