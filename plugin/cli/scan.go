package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"runtime"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// pageRows is how many rows are aligned together, and so held in memory, when printing for people.
const pageRows = 1000

var errLimit = errors.New("limit reached")

func scanTable(ctx context.Context, c *call, _ lake.Catalog, view *commit.View) error {
	rows := func(visit func(datafile.Rows) error) error {
		return firstRows(ctx, view, cmp.Or(c.flags.Uint64("limit"), math.MaxUint64), visit)
	}
	if c.json {
		return printJSON(c.flags.App.Writer, rows)
	}
	// The buffer goes below the escaping, since it cuts characters in two.
	buffer := bufio.NewWriterSize(c.flags.App.Writer, 64<<10)
	page := aligned(terminal{buffer})
	var names []string
	for _, field := range view.Schema.Fields() {
		names = append(names, plain(field.Name))
	}
	writeCells(page, names)
	printed := 0
	err := rows(func(live datafile.Rows) error {
		for _, i := range live.Index {
			writeCells(page, cells(live.Batch, int(i)))
			printed++
			if printed%pageRows != 0 {
				continue
			}
			if err := page.Flush(); err != nil {
				return err
			}
		}
		return nil
	})
	return errors.Join(err, page.Flush(), buffer.Flush())
}

// firstRows visits a table's rows until it has given limit of them.
func firstRows(ctx context.Context, view *commit.View, limit uint64, visit func(datafile.Rows) error) error {
	err := scan.Rows(ctx, view, view.Schema.Fields(), func(live scan.Batch) error {
		live.Index = live.Index[:min(limit, uint64(len(live.Index)))]
		limit -= uint64(len(live.Index))
		if err := visit(live.Rows); err != nil || limit > 0 {
			return err
		}
		return errLimit
	})
	if errors.Is(err, errLimit) {
		return nil
	}
	return err
}

// printJSON spells each batch on a goroutine of its own, since that takes longer than reading it, and prints them in order.
func printJSON(out io.Writer, rows func(visit func(datafile.Rows) error) error) error {
	var pending []chan string
	printOldest := func() error {
		_, err := io.WriteString(out, <-pending[0])
		pending = pending[1:]
		return err
	}
	err := rows(func(live datafile.Rows) error {
		text := make(chan string, 1)
		pending = append(pending, text)
		go func() {
			lines := make([]byte, 0, 3*live.Batch.Size())
			for _, i := range live.Index {
				lines = append(live.Batch.AppendJSON(lines, int(i)), '\n')
			}
			text <- escape(string(lines))
		}()
		if len(pending) > runtime.GOMAXPROCS(0) {
			return printOldest()
		}
		return nil
	})
	for len(pending) > 0 {
		err = cmp.Or(err, printOldest())
	}
	return err
}

func cells(batch *vector.Vector, row int) []string {
	texts := make([]string, len(batch.Children))
	for i, values := range batch.Children {
		texts[i] = cell(escape(string(values.AppendJSON(nil, row))))
	}
	return texts
}

// cell takes the quotes off a JSON string, unless it could then be misread.
func cell(value string) string {
	text := strings.TrimSuffix(strings.TrimPrefix(value, `"`), `"`)
	if text == "" || text == "null" || text != strings.TrimSpace(text) || strings.Contains(text, `\`) {
		return value
	}
	return text
}

// writeCells leaves errors to the aligning writer's Flush.
func writeCells(w io.Writer, cells []string) {
	_, _ = io.WriteString(w, strings.Join(cells, "\t")+"\n")
}
