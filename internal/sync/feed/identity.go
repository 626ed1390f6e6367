package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
)

// Identity finds the pipelines that read a source.
//
// A pipeline's id is written into its tables, its rows and its slot's name, so it never changes. A default id is
// the address at which the source was first found. From then on the server is asked which position is its own.
type Identity struct {
	// Address is the kind of input and the DSN's address, as in mysql:localhost:3306/shop.
	Address string
	Source  source.Recognizer
	// Selection is the input's tables.
	Selection source.Selection
	// Place returns where the pipeline of the given id is kept.
	Place func(pipeline string) progress.Place
}

var errRead = errors.New("read the position")

// candidate is a pipeline that has saved a position.
type candidate struct {
	id string
	state
	match source.Match
}

// DefaultPipeline returns the id of the source's pipeline, which may be a new one.
func (i Identity) DefaultPipeline(ctx context.Context) (string, error) {
	all, err := i.defaultPipelines(ctx)
	if err != nil {
		return "", err
	}
	here := func(c *candidate) bool { return c.Address == i.Address }
	if len(all) == 1 && here(all[0]) {
		return all[0].id, nil
	}
	if err := i.recognize(ctx, all); err != nil {
		return "", err
	}
	for _, fits := range []func(*candidate) bool{
		func(c *candidate) bool { return here(c) && c.match != source.Unrelated },
		func(c *candidate) bool { return c.match == source.Same && i.overlaps(c) },
		// Another server has taken the address, as after a failover. The reader judges whether it can go on.
		here,
	} {
		switch ids := idsOf(all, fits); len(ids) {
		case 0:
		case 1:
			return ids[0], nil
		default:
			return "", fault.Refuse("the source is that of several pipelines, %q: set pipeline_id to the one to resume", ids)
		}
	}
	if ids := idsOf(all, func(c *candidate) bool { return c.match == source.Doubtful && i.overlaps(c) }); ids != nil {
		return "", fault.Refuse("the source may be that of pipeline %q at a new address, or a copy of it: "+
			"set pipeline_id to that id if it is the same source, and otherwise to a new one", ids[0])
	}
	// A pipeline that has moved away keeps the name of its first address.
	id := i.Address
	for n := 2; slices.ContainsFunc(all, func(c *candidate) bool { return c.id == id }); n++ {
		id = fmt.Sprintf("%s#%d", i.Address, n)
	}
	return id, nil
}

// defaultPipelines returns those whose ids are addresses of this kind of input.
func (i Identity) defaultPipelines(ctx context.Context) ([]*candidate, error) {
	kind, _, _ := strings.Cut(i.Address, ":")
	ids, err := i.Place(i.Address).List(ctx, kind+":")
	if err != nil {
		// An account that may not list tables can still resume at the same address.
		if own, _ := i.read(ctx, []string{i.Address}); len(own) == 1 && own[0].Address == i.Address {
			return own, nil
		}
		return nil, fmt.Errorf("look for the source's pipeline, as pipeline_id is not set: %w", err)
	}
	if !slices.Contains(ids, i.Address) {
		ids = append(ids, i.Address) // A cache does not list what an older release saved.
	}
	return i.read(ctx, ids)
}

// read leaves out the pipelines that have saved nothing.
func (i Identity) read(ctx context.Context, ids []string) (all []*candidate, err error) {
	for _, id := range ids {
		saved, err := i.Place(id).Read(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w of pipeline %q: %w", errRead, id, err)
		}
		if saved == nil {
			continue
		}
		s, err := parseState(saved)
		if err != nil {
			return nil, fault.Refuse("pipeline %q: %w", id, err)
		}
		s.Address = cmp.Or(s.Address, id)
		all = append(all, &candidate{id: id, state: s})
	}
	return all, nil
}

func (i Identity) recognize(ctx context.Context, all []*candidate) error {
	if len(all) == 0 {
		return nil
	}
	saved := make([]source.Saved, len(all))
	for n, c := range all {
		saved[n] = source.Saved{Address: c.Address, State: c.Reader}
	}
	matches, err := i.Source.Recognize(ctx, saved)
	for n, match := range matches {
		all[n].match = match
	}
	return err
}

// overlaps is false for a pipeline that has only synced tables which this input does not select.
func (i Identity) overlaps(c *candidate) bool {
	for database, tables := range c.Tables {
		for name := range tables {
			if i.Selection.Has(change.Table{Database: database, Name: name}) {
				return true
			}
		}
	}
	return len(c.Tables) == 0
}

func idsOf(all []*candidate, fits func(*candidate) bool) (ids []string) {
	for _, c := range all {
		if fits(c) {
			ids = append(ids, c.id)
		}
	}
	return ids
}

// refuseDuplicate stops a table from being loaded into a target that another pipeline has filled from the same server.
func (i Identity) refuseDuplicate(ctx context.Context, table change.Table, pipelines []string) error {
	if i.Place == nil {
		return nil
	}
	all, err := i.read(ctx, pipelines)
	if errors.Is(err, errRead) {
		return fault.Transient(err)
	}
	if err == nil {
		err = i.recognize(ctx, all)
	}
	if ids := idsOf(all, func(c *candidate) bool { return c.match == source.Same || c.match == source.Sibling }); ids != nil {
		return fault.Refuse("the target of %s already holds that table's rows, which pipeline %q read from the same server: "+
			"set pipeline_id to that id to resume it, or drop the target to load it afresh", table.Qualified(), ids[0])
	}
	return err
}
