package takeover

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// memoryLake is a catalog of one table, and its storage. Like a REST catalog, it refuses a commit only for what
// its requirements name, which is the least that any catalog does.
type memoryLake struct {
	mu       sync.Mutex
	metadata table.Metadata
	files    map[string][]byte
}

// stall holds a writer up at a step. It fails if the writer has been killed.
type stall func(step string) error

// connection is one writer's way to the lake. It stalls before and after each request.
type connection struct {
	lake.Catalog
	lake  *memoryLake
	stall stall
}

func (c connection) request(name lake.Name, step string, work func() error) (*lake.Table, error) {
	if err := c.stall("sends " + step); err != nil {
		return nil, err
	}
	c.lake.mu.Lock()
	err := work()
	t := &lake.Table{Name: name, Metadata: c.lake.metadata, Store: storage{lake: c.lake, stall: c.stall}}
	c.lake.mu.Unlock()
	if killed := c.stall("hears of " + step); killed != nil {
		return nil, killed
	}
	return t, err
}

func (c connection) Load(_ context.Context, name lake.Name) (*lake.Table, error) {
	return c.request(name, "a load", func() error {
		if c.lake.metadata == nil {
			return lake.ErrNoTable
		}
		return nil
	})
}

func (c connection) Create(_ context.Context, name lake.Name, def lake.Definition) (*lake.Table, error) {
	return c.request(name, "a creation", func() (err error) {
		if c.lake.metadata != nil {
			return lake.ErrExists
		}
		c.lake.metadata, err = table.NewMetadata(def.Schema, &def.Spec, table.UnsortedSortOrder, "memory://lake", def.Properties)
		return err
	})
}

func (c connection) Commit(_ context.Context, base *lake.Table, requirements []table.Requirement, updates []table.Update) (*lake.Table, error) {
	return c.request(base.Name, "a commit", func() error {
		for _, requirement := range requirements {
			if err := requirement.Validate(c.lake.metadata); err != nil {
				return errors.Join(fault.ErrConflict, err)
			}
		}
		next, err := table.UpdateTableMetadata(c.lake.metadata, updates, "")
		if err == nil {
			c.lake.metadata = next
		}
		return err
	})
}

type storage struct {
	lake.Store
	lake  *memoryLake
	stall stall
}

// Put stalls at data and delete files only. Manifests are stored side by side, in no order that a seed could fix.
func (s storage) Put(_ context.Context, uri string, data []byte) error {
	if strings.HasSuffix(uri, ".parquet") {
		if err := s.stall("stores a file"); err != nil {
			return err
		}
	}
	s.lake.mu.Lock()
	defer s.lake.mu.Unlock()
	s.lake.files[uri] = bytes.Clone(data)
	return nil
}

func (s storage) Get(_ context.Context, uri string) ([]byte, error) {
	s.lake.mu.Lock()
	defer s.lake.mu.Unlock()
	data, ok := s.lake.files[uri]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return data, nil
}

type openFile struct{ *bytes.Reader }

func (openFile) Close() error { return nil }

func (s storage) Open(ctx context.Context, uri string, _ int64) (lake.File, error) {
	data, err := s.Get(ctx, uri)
	return openFile{bytes.NewReader(data)}, err
}

func (s storage) Remove(_ context.Context, uris ...string) error {
	s.lake.mu.Lock()
	defer s.lake.mu.Unlock()
	for _, uri := range uris {
		delete(s.lake.files, uri)
	}
	return nil
}
