package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// pageRows is how many rows are aligned together, and so held in memory, when printing for people.
const pageRows = 1000

var errLimit = errors.New("limit reached")

func scanTable(ctx context.Context, c *call, _ lake.Catalog, view *commit.View) error {
	// The buffer goes below the escaping, since it cuts characters in two.
	buffer := bufio.NewWriterSize(c.flags.App.Writer, 64<<10)
	out := terminal{buffer}
	page := aligned(out)
	if !c.json {
		var names []string
		for _, field := range view.Schema.Fields() {
			names = append(names, plain(field.Name))
		}
		writeCells(page, names)
	}
	limit, rows := c.flags.Uint64("limit"), uint64(0)
	var buf []byte
	err := scan.Rows(ctx, view, view.Schema.Fields(), func(live scan.Batch) error {
		for _, i := range live.Index {
			var err error
			rows++
			if c.json {
				buf = append(live.Batch.AppendJSON(buf[:0], int(i)), '\n')
				_, err = out.Write(buf)
			} else if writeCells(page, cells(live.Batch, int(i))); rows%pageRows == 0 {
				err = page.Flush()
			}
			if err != nil {
				return err
			}
			if rows == limit {
				return errLimit
			}
		}
		return nil
	})
	if errors.Is(err, errLimit) {
		err = nil
	}
	return errors.Join(err, page.Flush(), buffer.Flush())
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
