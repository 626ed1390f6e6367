package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

// This file finds the DDL that the output can follow from the lake's own files, with no load.

// findDefault gives the value that a column has in the rows that are older than it. The server keeps that value in the
// catalog until it rewrites the table. It must be the same for all the given partitions, which must have the given files.
const findDefault = `
SELECT min(array_to_string(a.attmissingval, '')) FROM unnest($1::oid[], $2::oid[]) part (oid, file)
JOIN pg_attribute root ON (root.attrelid, root.attnum, root.atttypid, root.atttypmod) = ($3::oid, $4::int2, $5::oid, $6::int4)
LEFT JOIN pg_class c ON c.oid = part.oid AND c.relfilenode = part.file
LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = root.attname AND a.atthasmissing
HAVING count(a.attmissingval) = count(*) AND count(DISTINCT array_to_string(a.attmissingval, '')) = 1`

// constants returns the canonical JSON of the defaults of those of the given columns that are new to a table. No row with
// such a column has been emitted, so every row in the lake has the default.
func (c *catalog) constants(ctx context.Context, oid uint32, columns []column, doubted []int) (map[string]string, error) {
	t := c.state.Tables[oid]
	var leaves, files []uint32
	for _, p := range t.Known.Parts {
		if p.File != 0 {
			leaves, files = append(leaves, p.OID), append(files, p.File)
		}
	}
	var constants map[string]string
	for _, col := range columns {
		if _, old := byNum(t.columns(), col.Num); old || slices.Contains(doubted, col.Num) {
			continue
		}
		var text string
		err := c.control.QueryRow(ctx, findDefault, leaves, files, oid, col.Num, col.Type, col.Mod).Scan(&text)
		if errors.Is(err, pgx.ErrNoRows) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read the default of %s: %w", quote(col.Name), err)
		}
		codec, err := c.types.codec(ctx, col.Type, col.Mod, col.Dims)
		if err != nil {
			return nil, err
		}
		// Text in another column may be a value that the column cannot hold, which a load deals with as bad rows.
		value := typed.Value(codec.text(nil, []byte(text)))
		if value.Kind() == typed.Text && codec.lakeType != iceberg.PrimitiveTypes.String {
			continue
		}
		if constants == nil {
			constants = map[string]string{}
		}
		constants[col.Name] = string(value.AppendJSON(nil))
	}
	return constants, nil
}

// lossless names the given columns that have become wider numerics with no rewrite, and so with no USING clause. That is
// the only change of the lake's type that the server makes in place. After a rewrite, nothing tells whether there was one.
func lossless(t *table, columns []column, now *definition) (names []string) {
	if now == nil || rewritten(t.Known, now) {
		return nil
	}
	for _, c := range columns {
		before, existed := byNum(t.columns(), c.Num)
		if existed && before.Type == pgtype.NumericOID && c.Type == pgtype.NumericOID && before.Mod != c.Mod {
			names = append(names, c.Name)
		}
	}
	return names
}
