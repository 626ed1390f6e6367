// Package lake defines what the rest of the code knows of a data lake: a Catalog of Iceberg tables, and the Store
// that holds a table's files. Start at those two interfaces, whose comments say what each call guarantees.
// Package catalog opens a Catalog, and the packages below storage implement Store.
package lake

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// Name identifies a table in a catalog.
type Name struct{ Namespace, Table string }

func (n Name) String() string { return n.Namespace + "." + n.Table }

// Table is one immutable version of a table's metadata.
type Table struct {
	Name     Name
	Metadata table.Metadata
	// MetadataLocation is the URI of the metadata file.
	MetadataLocation string
	// Store reaches the table's files, and stays valid until the catalog is closed.
	Store Store
	// Parameters is what a DLC or Hive catalog holds about the table beside its metadata.
	Parameters map[string]string
	// ServerWritten says that a server applies the updates to the metadata, and may not know the newer kinds.
	ServerWritten bool
	// ServerCleans says that the service removes unneeded files itself. Store then lists and removes nothing.
	ServerCleans bool
	// Resettable says that a rollback restores earlier metadata whole, as the reset of a Nessie branch does.
	Resettable bool
}

// Property returns a table property, or else the catalog's parameter of that name:
// DLC may keep its own settings there alone.
func (t *Table) Property(key string) string {
	return t.Metadata.Properties().Get(key, t.Parameters[key])
}

// OptimizedByDLC reports whether DLC's own optimizer is on for the table.
func (t *Table) OptimizedByDLC() bool {
	return strings.EqualFold(t.Property("smart-optimizer.written.enable"), "enable")
}

// AllowPurge is the table property that, set to true, lets a catalog that cannot keep a dropped table's files delete them.
const AllowPurge = "dlc-connect.drop.allow-purge"

// Definition describes a table to create. The catalog may assign new field ids.
type Definition struct {
	Schema *iceberg.Schema
	Spec   iceberg.PartitionSpec
	// Properties includes format-version.
	Properties iceberg.Properties
}

// Catalog holds the pointers to tables' metadata. It is safe for concurrent use.
type Catalog interface {
	// Load returns ErrNoTable for a missing table or namespace, and a Refusal for what is not an Iceberg table.
	Load(ctx context.Context, name Name) (*Table, error)
	// Create makes the table, and its namespace if that is missing. It returns ErrExists if the name is taken.
	Create(ctx context.Context, name Name, def Definition) (*Table, error)
	// Commit applies updates to base and returns nil only once the result is durable. It returns fault.ErrConflict
	// if the requirements no longer hold, and may do so for any other change since base. It never rebases.
	// After any error the commit may have landed, or may yet land.
	Commit(ctx context.Context, base *Table, reqs []table.Requirement, updates []table.Update) (*Table, error)
	// Drop removes a table from the catalog and leaves its files. A missing table is no error; what is not an
	// Iceberg table is a Refusal. So is a table whose files the catalog would delete, unless it has AllowPurge.
	Drop(ctx context.Context, name Name) error
	// List returns the tables of a namespace, or of all of them when it is empty, sorted by name.
	List(ctx context.Context, namespace string) ([]Name, error)
	Close() error
}

// Store reads and writes files by the URIs that table metadata holds. It is safe for concurrent use.
type Store interface {
	// Put returns nil only once the whole file is durable. Repeating it with the same bytes is safe.
	Put(ctx context.Context, uri string, data []byte) error
	// Create starts a file too large to hold in memory.
	Create(ctx context.Context, uri string) (Upload, error)
	Get(ctx context.Context, uri string) ([]byte, error)
	// Open gives ranged reads of a file whose size is known. They are bound to ctx.
	Open(ctx context.Context, uri string, size int64) (File, error)
	// Remove deletes files. One that is already gone is no error.
	Remove(ctx context.Context, uris ...string) error
	// List calls visit for each file below the directory dir, with a URI that starts with dir.
	List(ctx context.Context, dir string, visit func(Object) error) error
}

// Upload is a file being written. It is durable once Close returns nil.
type Upload interface {
	io.WriteCloser
	// Abort discards the file. It does nothing after a successful Close.
	Abort()
}

// File is a file open for reading. ReadAt is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.Closer
}

// Object is a file in a listing.
type Object struct {
	URI      string
	Size     int64
	Modified time.Time
}
