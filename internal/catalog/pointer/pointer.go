// Package pointer makes a catalog of anything that maps a table's name to its metadata file: a commit writes
// the next file, then swaps the pointer.
package pointer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Entry is what a registry holds for a table.
type Entry struct {
	MetadataLocation string
	Parameters       map[string]string
}

// Registry holds the pointers. It is safe for concurrent use.
type Registry interface {
	// Lookup has the errors of lake.Catalog's Load.
	Lookup(ctx context.Context, name lake.Name) (Entry, error)
	// Locate returns where a new table would go. It changes nothing.
	Locate(ctx context.Context, name lake.Name) (string, error)
	// Prepare creates the namespace if it is missing. It may add to def.Properties.
	Prepare(ctx context.Context, name lake.Name, def lake.Definition) error
	// Insert registers a new table, or returns lake.ErrExists. Like Swap, it may set the new table's Parameters.
	Insert(ctx context.Context, t *lake.Table) error
	// Swap points the table at next. It returns fault.ErrConflict only if the pointer was not base's
	// and nothing that could still make it next's has been sent.
	Swap(ctx context.Context, base, next *lake.Table) error
	// Delete removes an Iceberg table's entry, if there is one.
	Delete(ctx context.Context, name lake.Name) error
	// List returns the tables of a namespace, or of all when it is empty, in any order.
	List(ctx context.Context, namespace string) ([]lake.Name, error)
	Close() error
}

// Catalog is a lake.Catalog on a Registry.
type Catalog struct {
	Registry Registry
	// Stores returns the store for the table at a location.
	Stores func(location string) lake.Store
	// ManagedLocations says that the service gives out the folders, and no other may be used.
	ManagedLocations bool
}

// New returns a catalog whose tables all use one store.
func New(registry Registry, store lake.Store) *Catalog {
	return &Catalog{Registry: registry, Stores: func(string) lake.Store { return store }}
}

// Load implements lake.Catalog.
func (c *Catalog) Load(ctx context.Context, name lake.Name) (*lake.Table, error) {
	entry, err := c.Registry.Lookup(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", name, err)
	}
	meta, err := ReadMetadata(ctx, c.Stores(metadataDirParent(entry.MetadataLocation)), entry.MetadataLocation)
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", name, err)
	}
	return &lake.Table{
		Name: name, Metadata: meta, MetadataLocation: entry.MetadataLocation,
		Store: c.Stores(meta.Location()), Parameters: entry.Parameters,
	}, nil
}

// Create implements lake.Catalog.
func (c *Catalog) Create(ctx context.Context, name lake.Name, def lake.Definition) (*lake.Table, error) {
	t, err := c.create(ctx, name, def)
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", name, err)
	}
	return t, nil
}

func (c *Catalog) create(ctx context.Context, name lake.Name, def lake.Definition) (*lake.Table, error) {
	if name.Namespace == "" || name.Table == "" {
		return nil, fault.Refuse("a table needs both a namespace and a name")
	}
	properties := map[string]string{}
	maps.Copy(properties, def.Properties)
	def.Properties = properties
	if err := c.Registry.Prepare(ctx, name, def); err != nil {
		return nil, err
	}
	location, err := c.Registry.Locate(ctx, name)
	if err != nil {
		return nil, err
	}
	if own := c.Unused(ctx, location); own != location {
		// The folder's table may be this very one, which another writer has made.
		if _, err := c.Registry.Lookup(ctx, name); err == nil {
			return nil, lake.ErrExists
		}
		location = own
	}
	meta, err := table.NewMetadata(def.Schema, &def.Spec, table.UnsortedSortOrder, location, def.Properties)
	if err != nil {
		return nil, &fault.Refusal{Err: err}
	}
	t, err := write(ctx, c.Stores(location), name, meta, 0)
	if err != nil {
		return nil, err
	}
	// The file stays even after ErrExists: a request that was sent twice meets its own table.
	return t, c.Registry.Insert(ctx, t)
}

// Unused returns a location or, if another table has committed there, the first of location-2, location-3 and so on in
// which none has. A dropped table leaves its files, and they would keep the new one's orphans from being removed.
func (c *Catalog) Unused(ctx context.Context, location string) string {
	if c.ManagedLocations {
		return location
	}
	errUsed := errors.New("the folder is in use")
	folder := location
	for n := 2; ; n++ {
		err := c.Stores(folder).List(ctx, lake.Join(folder, "metadata"), func(o lake.Object) error {
			if strings.HasSuffix(o.URI, ".avro") {
				return errUsed
			}
			return nil
		})
		// A writer need not be allowed to list files, and sharing a folder loses nothing.
		if !errors.Is(err, errUsed) {
			return folder
		}
		folder = fmt.Sprintf("%s-%d", location, n)
	}
}

// Commit implements lake.Catalog. Any change since base is a conflict.
func (c *Catalog) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	t, err := c.commit(ctx, base, reqs, updates)
	if err != nil {
		return nil, fmt.Errorf("commit to %s: %w", base.Name, err)
	}
	return t, nil
}

func (c *Catalog) commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	for _, req := range reqs {
		if err := req.Validate(base.Metadata); err != nil {
			return nil, fmt.Errorf("%w: %w", fault.ErrConflict, err)
		}
	}
	meta, err := table.UpdateTableMetadata(base.Metadata, updates, base.MetadataLocation)
	if err != nil {
		return nil, fmt.Errorf("apply updates: %w", err)
	}
	return c.swap(ctx, base, meta)
}

// Replace gives a table that has never had a row a new definition. It keeps the table's location and UUID,
// and has the errors of Commit.
func (c *Catalog) Replace(ctx context.Context, base *lake.Table, def lake.Definition) (*lake.Table, error) {
	old := base.Metadata
	meta, err := table.NewMetadataWithUUID(def.Schema, &def.Spec, table.UnsortedSortOrder, old.Location(), def.Properties, old.TableUUID())
	if err != nil {
		return nil, &fault.Refusal{Err: err}
	}
	return c.swap(ctx, base, meta)
}

// swap writes meta as the version after base, and points the table at it.
func (c *Catalog) swap(ctx context.Context, base *lake.Table, meta table.Metadata) (*lake.Table, error) {
	next, err := write(ctx, base.Store, base.Name, meta, nextVersion(base.MetadataLocation))
	if err != nil {
		return nil, err
	}
	err = c.Registry.Swap(ctx, base, next)
	if errors.Is(err, fault.ErrConflict) {
		_ = base.Store.Remove(ctx, next.MetadataLocation) // Left behind, it is only an orphan.
	}
	if err != nil {
		return nil, err
	}
	return next, nil
}

// Drop implements lake.Catalog.
func (c *Catalog) Drop(ctx context.Context, name lake.Name) error {
	_, err := c.Registry.Lookup(ctx, name)
	if err == nil {
		err = c.Registry.Delete(ctx, name)
	}
	if err != nil && !errors.Is(err, lake.ErrNoTable) {
		return fmt.Errorf("drop %s: %w", name, err)
	}
	return nil
}

// List implements lake.Catalog.
func (c *Catalog) List(ctx context.Context, namespace string) ([]lake.Name, error) {
	names, err := c.Registry.List(ctx, namespace)
	if err != nil {
		return nil, fmt.Errorf("list tables: %w", err)
	}
	lake.SortNames(names)
	return names, nil
}

// Close implements lake.Catalog.
func (c *Catalog) Close() error { return c.Registry.Close() }
