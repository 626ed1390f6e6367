// Package verify compares lake tables with their sources, by key and value, while both are being written.
//
// A first pass reads both sides whole and keeps only keys and hashes, on disk. The keys that differ may
// merely have changed meanwhile, so each is looked at again: in the source, then in the lake once the
// pipeline has passed that moment, then in the source again. A key differs only if the source's row stood
// still and the lake's was another, twice in a row.
//
// Start at Run. Plan pairs each source with its table, recheck.go holds the second look, and
// repair.go mends what it finds.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

const (
	tablesAtOnce = 4
	pollInterval = 250 * time.Millisecond
	// maxPasses bounds the fresh starts on a table whose columns keep changing.
	maxPasses = 4
)

var errAltered = errors.New("the table's columns changed while it was read; try again")

// Input is one database that the pipeline reads.
type Input struct {
	source.Scanner
	// State returns the reader's saved state, or nil if there is none. It is nil if the state is out of reach.
	State func(context.Context) ([]byte, error)
	// Standing, which may be nil, says whether a target lacks changes that the saved state has passed.
	Standing func(ctx context.Context, target lake.Name) (Standing, error)
	// Reread returns once the pipeline has stored what a source now has for some keys of a target. Only repairs call it.
	Reread func(ctx context.Context, target lake.Name, source change.Table, keys [][]byte) error

	// lagging says that a wait for this input has run out, so the next need not be as long.
	lagging atomic.Bool
}

// Standing is how a target stands to its pipeline's saved state.
type Standing int

// The standings.
const (
	// Current says that it has all that the state has passed.
	Current Standing = iota
	// Coming says that it soon will, as when a reload has yet to be swapped in.
	Coming
	// Held says that its changes are set aside until a person acts.
	Held
)

// Source is one source table.
type Source struct {
	Input *Input
	Shape *change.Shape
	// Unread names the table's columns that the shape lacks.
	Unread []string
}

// Omitter is a source whose shapes may lack columns of their tables.
type Omitter interface {
	Unread(ctx context.Context, shapes []*change.Shape) (map[change.Table][]string, error)
}

// Sources lists the tables that an input selects.
func (in *Input) Sources(ctx context.Context, inspector source.Inspector) ([]Source, error) {
	shapes, err := inspector.Tables(ctx)
	var unread map[change.Table][]string
	if omitter, omits := inspector.(Omitter); omits && err == nil {
		unread, err = omitter.Unread(ctx, shapes)
	}
	sources := make([]Source, len(shapes))
	for i, shape := range shapes {
		sources[i] = Source{Input: in, Shape: shape, Unread: unread[shape.Table]}
	}
	return sources, err
}

// Table is a lake table and the source tables that feed it.
type Table struct {
	Name    lake.Name
	Sources []Source
	// Open returns nil if the table does not exist.
	Open func(context.Context) (*Stored, error)
}

// Stored is a table in the lake.
type Stored struct {
	Columns []iceberg.NestedField
	// Key names the columns that identify a row. When it is empty, rows are compared whole.
	Key    []string
	Append bool
	// Convert is how the output reads rows.
	Convert vector.Options
	// Scan visits the rows that the table holds at the time of the call, as scan.Some does.
	Scan func(ctx context.Context, choose scan.Choice, visit func(scan.Batch) error) error
}

// Options says how to compare.
type Options struct {
	// Wait is how long the pipeline may take to catch up with a moment in the source.
	Wait time.Duration
	// Examples is how many differences are named for each table.
	Examples int
	// Ignore names columns that are left out, in any letter case.
	Ignore []string
	// AllowHistory lets an append table hold rows that the source no longer has.
	AllowHistory bool
	// Repair has the pipeline mend the keys that differ.
	Repair bool
}

// Run returns a result for each table, in their order.
func Run(ctx context.Context, tables []Table, options Options) []Result {
	results := make([]Result, len(tables))
	var group errgroup.Group
	group.SetLimit(tablesAtOnce)
	for i, table := range tables {
		group.Go(func() error {
			results[i] = compare(ctx, table, options)
			return nil
		})
	}
	_ = group.Wait() // Errors are in the results.
	return results
}

func compare(ctx context.Context, table Table, options Options) Result {
	c := &comparison{Table: table, Options: options}
	err := c.run(ctx)
	r := c.result
	r.Table = table.Name.String()
	for _, s := range table.Sources {
		r.Sources = append(r.Sources, s.Shape.Table.Qualified())
	}
	if options.Repair && r.Unstorable > 0 {
		r.NotRepaired = strings.TrimPrefix(r.NotRepaired+"; "+unstorableLeftOut, "; ")
	}
	switch {
	case err != nil:
		r.Status = Failed
		r.Problems = append(r.Problems, err.Error())
	case r.differences() == 0 && r.Problems == nil:
		r.Status = Equal
	case c.behind:
		r.Status = Lagging
	default:
		r.Status = Different
	}
	return r
}

// comparison is the work on one table.
type comparison struct {
	Table
	Options
	result Result
	// behind says that the pipeline did not catch up in time.
	behind bool
}

func (c *comparison) run(ctx context.Context) error {
	// A missing table or column, or too narrow a type, may be lag too. Then the pass is made again.
	for n := 1; ; n++ {
		again, err := c.pass(ctx, n == 1)
		if !again && (!errors.Is(err, errAltered) || n == maxPasses) {
			return err
		}
		if err := c.catchUp(ctx); err != nil {
			return err
		}
	}
}

// pass compares the table. The first pass gives up at a problem with the table as a whole, which may only be lag.
func (c *comparison) pass(ctx context.Context, first bool) (again bool, err error) {
	c.result = Result{Repaired: c.result.Repaired}
	stored, err := c.Open(ctx)
	if err != nil {
		return false, err
	}
	if stored == nil {
		c.result.Problems = []string{"the table does not exist"}
		return first, nil
	}
	v, problems := newProjection(stored, c.Sources, c.Ignore)
	c.result.Problems, c.result.NotCompared = problems, v.leftOut
	if len(v.columns) == 0 && problems == nil {
		return false, errors.New("no column is left to compare")
	}
	if problems != nil && first {
		return true, nil
	}
	suspects, err := newSpillFile()
	if err != nil {
		return false, err
	}
	defer suspects.close()
	refusals, err := c.readBoth(ctx, v, suspects)
	if err != nil {
		return false, err
	}
	if refusals != "" {
		c.result.Problems = append(c.result.Problems, refusals)
		if first {
			return true, nil
		}
	}
	return false, c.recheckAll(ctx, v, suspects)
}

// readBoth adds to suspects the rows that may have no match. It reads the two sides at once, so that they are of nearly
// the same moment. It also describes the source's rows that the table cannot hold, if there are any.
func (c *comparison) readBoth(ctx context.Context, v *projection, suspects *spillFile) (refusals string, err error) {
	inSource, err := newSide(false)
	if err != nil {
		return "", err
	}
	defer inSource.close()
	inLake, err := newSide(true)
	if err != nil {
		return "", err
	}
	defer inLake.close()

	var refused int
	var firstRefusal error
	refuse := func(reason error) {
		refused++
		firstRefusal = cmp.Or(firstRefusal, reason)
	}
	var storable int
	addSourceRow := func(r row) error {
		if r.refusal == nil {
			storable++
		}
		return inSource.addRow(r)
	}
	group, ctx := errgroup.WithContext(ctx)
	twin := v.clone()
	group.Go(func() error { return twin.lakeRows(ctx, inLake.addRow) })
	group.Go(func() error {
		for _, s := range c.Sources {
			if err := s.Input.Scan(ctx, s.Shape, v.sourceRows(s, addSourceRow, refuse)); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return "", err
	}
	c.result.SourceRows, c.result.LakeRows = int64(storable+refused), int64(inLake.count)
	if refused > 0 {
		refusals = fmt.Sprintf("%d of the source's rows cannot be stored; the first: %v", refused, firstRefusal)
	}
	return refusals, disputed(inSource, inLake, suspects)
}

// catchUp waits until the pipeline has stored all that the sources hold now, or sets behind.
func (c *comparison) catchUp(ctx context.Context) error {
	done := map[*Input]bool{}
	for _, s := range c.Sources {
		if c.behind || done[s.Input] {
			continue
		}
		done[s.Input] = true
		reached, err := s.Input.await(ctx, c.Name, c.Wait)
		if err != nil {
			return fmt.Errorf("wait for the pipeline: %w", err)
		}
		c.behind = !reached
	}
	return nil
}

func (in *Input) await(ctx context.Context, target lake.Name, wait time.Duration) (bool, error) {
	if in.State == nil {
		return false, nil
	}
	reached, err := in.Now(ctx)
	if err != nil {
		return false, err
	}
	for deadline := time.Now().Add(wait); ; {
		state, err := in.State(ctx)
		if err != nil {
			return false, err
		}
		passed, err := reached(state)
		standing := Current
		if passed && err == nil && in.Standing != nil {
			standing, err = in.Standing(ctx, target)
		}
		if err != nil || passed && standing != Coming {
			return err == nil && standing == Current, err
		}
		if in.lagging.Load() || time.Now().After(deadline) {
			in.lagging.Store(true)
			return false, nil
		}
		if err := fault.Sleep(ctx, pollInterval); err != nil {
			return false, err
		}
	}
}
