package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	ucli "github.com/urfave/cli/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
)

// statusWaiting is the exit status when a request stands but has not been carried out.
const statusWaiting = 2

func waitFlag() ucli.Flag {
	return &ucli.DurationFlag{Name: "wait", Value: time.Minute, Usage: "how long to wait for a running pipeline to take the request"}
}

// named returns the table that the operand names, once for each input that reports it.
func (c *call) named(ctx context.Context, s *site) (found []placed, err error) {
	for _, in := range s.inputs {
		view, err := in.View(ctx)
		if err != nil {
			return nil, err
		}
		found = append(found, slices.DeleteFunc(in.tables(view), func(t placed) bool { return t.Name.String() != c.args[1] })...)
	}
	if slices.ContainsFunc(found, func(t placed) bool { return t.catalog != found[0].catalog }) {
		return nil, fmt.Errorf("%s is in several catalogs: give --output and one of %v", c.args[1], s.outputs)
	}
	return found, nil
}

// onSynced finds the table of a command that only a pipeline can carry out.
func onSynced(run func(context.Context, *call, []placed) error) func(context.Context, *call) error {
	return func(ctx context.Context, c *call) error {
		return c.withSite(ctx, func(s *site) error {
			if len(s.inputs) == 0 {
				return errUntracked
			}
			found, err := c.named(ctx, s)
			if err != nil {
				return err
			}
			if len(found) == 0 {
				return fmt.Errorf("the pipeline has no table %s: give NAMESPACE.TABLE as `status %s` prints it", c.args[1], c.args[0])
			}
			return run(ctx, c, found)
		})
	}
}

func reloadTable(ctx context.Context, c *call, found []placed) error {
	name := found[0].Name
	found = slices.DeleteFunc(found, func(t placed) bool { return t.input.database == nil })
	if len(found) == 0 {
		return fmt.Errorf("%s is read from Kafka, which cannot be asked for a table's rows: to fill it again, stop the pipeline, "+
			"run `table drop`, and read its topic with a new consumer_group, or reset the group's offsets for it", name)
	}
	return c.request(ctx, status.Reload, name, found, "is being loaded again; `status` shows how far that has got")
}

func skipRows(ctx context.Context, c *call, found []placed) error {
	name := found[0].Name
	found = slices.DeleteFunc(found, func(t placed) bool { return t.State != status.Parked })
	if len(found) == 0 {
		return fmt.Errorf("%s is not parked, so no row blocks it", name)
	}
	return c.request(ctx, status.Skip, name, found, "has had the rows that blocked it sent to the dead letters")
}

// dropTable needs no pipeline. It tells those that write the table, so that they do not wait for its next change.
func dropTable(ctx context.Context, c *call) error {
	return c.withSite(ctx, func(s *site) error {
		found, err := c.named(ctx, s)
		if err != nil {
			return err
		}
		cat, name, err := c.toDrop(ctx, s, found)
		if err != nil {
			return err
		}
		if err := cat.Drop(ctx, name); err != nil {
			return fmt.Errorf("drop %s: %w", name, err)
		}
		outcome := "is dropped from the catalog, and its files are left in place"
		if slices.ContainsFunc(found, func(t placed) bool { return len(t.Sources) > 0 && t.input.database.Settings.Snapshot }) {
			outcome += "; the pipeline loads it afresh"
		}
		return c.request(ctx, status.Drop, name, found, outcome)
	})
}

// toDrop finds the table in a pipeline's status, or else in the catalog.
func (c *call) toDrop(ctx context.Context, s *site, found []placed) (lake.Catalog, lake.Name, error) {
	if len(found) > 0 {
		return found[0].catalog, found[0].Name, nil
	}
	cat := s.outputs[0].catalog
	if slices.ContainsFunc(s.outputs, func(d destination) bool { return d.catalog != cat }) {
		return nil, lake.Name{}, fmt.Errorf("%s writes to several catalogs: give --output and one of %v", c.args[0], s.outputs)
	}
	view, err := c.operand(ctx, cat)
	if err != nil {
		return nil, lake.Name{}, err
	}
	return cat, view.Name, nil
}

// request leaves a request with the input of each table, waits for their answers, and prints the outcome.
func (c *call) request(ctx context.Context, kind status.Kind, name lake.Name, tables []placed, outcome string) (err error) {
	ids := make([]uint64, len(tables))
	for i, t := range tables {
		ids[i], err = t.input.Ask(ctx, status.Request{Kind: kind, Target: name, Sources: t.Sources})
		if err != nil {
			return err
		}
	}
	limited, cancel := context.WithTimeout(ctx, c.flags.Duration("wait"))
	defer cancel()
	done, late := true, false
	for i, t := range tables {
		switch err := t.input.Await(limited, ids[i]); {
		case err == nil:
		case errors.Is(err, status.ErrNotRunning):
			done = false
		case limited.Err() != nil:
			done, late = false, true
		case kind == status.Drop:
			return fmt.Errorf("%s is dropped, but the pipeline cannot follow that: %w", name, err)
		default:
			return fmt.Errorf("%s %s: %w", kind, name, err)
		}
	}
	result := struct {
		waitingRequest
		Done bool `json:"done"`
	}{waitingRequest{kind, tableName(name)}, done}
	err = c.print(result, func(w io.Writer) {
		if done || kind == status.Drop {
			fmt.Fprintln(w, plain(name.String()), outcome)
		}
		if !done && !late {
			fmt.Fprintln(w, "The pipeline is not running. It takes the request when it starts")
		}
	})
	if err == nil && late {
		return ucli.Exit("the pipeline has yet to carry out the request, which stands: `status` lists it until then", statusWaiting)
	}
	return err
}
