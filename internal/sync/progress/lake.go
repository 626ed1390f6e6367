package progress

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/register"
)

// DefaultNamespace holds the progress tables unless a pipeline names another.
const DefaultNamespace = "dlc_connect"

const tablePrefix = "progress_"

// conflicts pauses between attempts that another writer has overtaken, and gives up after a few. The callers of
// Claim and Save log the error and try again later.
var conflicts fault.Policy

// InLake is where a pipeline keeps its position in the lake: a register.
type InLake struct {
	Catalog   lake.Catalog
	Namespace string
	Pipeline  string
}

// Name returns the name of the pipeline's progress table.
func (l InLake) Name() lake.Name {
	return lake.Name{Namespace: l.Namespace, Table: tablePrefix + register.Slug(l.Pipeline)}
}

// Read returns what was last saved, or nil, and leaves the pipeline with its owner.
func (l InLake) Read(ctx context.Context) ([]byte, error) {
	_, r, err := l.load(ctx)
	if errors.Is(err, lake.ErrNoTable) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return r.state()
}

// List implements Place.
func (l InLake) List(ctx context.Context, prefix string) (pipelines []string, err error) {
	names, err := l.Catalog.List(ctx, l.Namespace)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !strings.HasPrefix(name.Table, tablePrefix+register.Readable(prefix)) {
			continue
		}
		t, err := l.Catalog.Load(ctx, name)
		if errors.Is(err, lake.ErrNoTable) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if id := t.Property(register.PipelineKey); strings.HasPrefix(id, prefix) {
			pipelines = append(pipelines, id)
		}
	}
	return pipelines, nil
}

func (l InLake) load(ctx context.Context) (*lake.Table, record, error) {
	t, err := register.Load(ctx, l.Catalog, l.Name())
	if err != nil {
		return nil, record{}, err
	}
	r, err := readRecord(t)
	return t, r, err
}

// Claim takes the pipeline over, creating its progress table if need be.
func (l InLake) Claim(ctx context.Context) (Claim, error) {
	attempts := conflicts.Start()
	defer attempts.End(nil)
	for {
		claim, err := l.claim(ctx)
		if err == nil {
			return claim, nil
		}
		lost := errors.Is(err, fault.ErrConflict) || errors.Is(err, lake.ErrExists)
		if !lost || attempts.Pause(ctx, err) != nil {
			return Claim{}, fmt.Errorf("claim pipeline %q: %w", l.Pipeline, err)
		}
	}
}

func (l InLake) claim(ctx context.Context) (Claim, error) {
	t, r, err := l.load(ctx)
	if errors.Is(err, lake.ErrNoTable) {
		t, err = l.Catalog.Create(ctx, l.Name(), l.definition())
	}
	if err != nil {
		return Claim{}, err
	}
	state, err := r.state()
	if err != nil {
		return Claim{}, err
	}
	r.epoch = nextEpoch(r.epoch)
	t, err = writeRecord(ctx, l.Catalog, t, r)
	if err != nil {
		return Claim{}, err
	}
	return Claim{Store: &lakeStore{InLake: l, epoch: r.epoch, base: t}, Epoch: r.epoch, State: state}, nil
}

func (l InLake) definition() lake.Definition {
	return register.Definition(l.Pipeline, "The position of a dlc-connect pipeline. Drop this table to make the pipeline start afresh.")
}

type lakeStore struct {
	InLake
	epoch uint64

	// base is the table as this process last committed it, or nil after a commit that failed.
	base *lake.Table
}

func (s *lakeStore) CheckClaim(ctx context.Context) error {
	_, err := s.loadOwn(ctx)
	return err
}

func (s *lakeStore) loadOwn(ctx context.Context) (*lake.Table, error) {
	t, r, err := s.load(ctx)
	switch {
	case errors.Is(err, lake.ErrNoTable):
		return nil, fmt.Errorf("%s was dropped: %w", s.Name(), fault.Superseded(s.Pipeline))
	case err != nil:
		return nil, fmt.Errorf("read the position: %w", err)
	case r.epoch != s.epoch:
		return nil, fault.Superseded(s.Pipeline)
	}
	return t, nil
}

// Save need not learn what became of a commit that failed: the next is conditional on what it finds, and
// whichever of the two lands holds a position that was reached.
func (s *lakeStore) Save(ctx context.Context, state []byte) error {
	r := record{epoch: s.epoch, packed: register.Pack(state)}
	attempts := conflicts.Start()
	defer attempts.End(nil)
	for {
		if s.base == nil {
			base, err := s.loadOwn(ctx)
			if err != nil {
				return err
			}
			s.base = base
		}
		var err error
		s.base, err = writeRecord(ctx, s.Catalog, s.base, r)
		if err == nil {
			return nil
		}
		if !errors.Is(err, fault.ErrConflict) || attempts.Pause(ctx, err) != nil {
			return fmt.Errorf("save the position: %w", err)
		}
	}
}
