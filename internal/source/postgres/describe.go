package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// definition is what the catalog says of a table at one moment. It is immutable, and is part of the saved state.
type definition struct {
	Schema      string   `json:"schema"`
	Name        string   `json:"name"`
	Partitioned bool     `json:"partitioned,omitempty"`
	Columns     []column `json:"columns"`
	// LastColumn is the highest column number ever given out.
	LastColumn int `json:"last_column"`
	// Key is the replica identity index, or else the primary key, as column numbers.
	Key []int `json:"key,omitempty"`
	// PrimaryKey is the OID of the primary key's constraint, or 0.
	PrimaryKey uint32 `json:"primary_key,omitempty"`
	// Identity is the columns whose old values the log holds for every update and delete.
	Identity []int `json:"identity,omitempty"`
	// Virtual names a virtual generated column of a table with REPLICA IDENTITY FULL. The server cannot
	// publish such a table's updates and deletes, so it has no Identity.
	Virtual string `json:"virtual,omitempty"`
	// Deferrable says that a primary key or a unique constraint may be broken within a transaction.
	Deferrable bool `json:"deferrable,omitempty"`
	// Parts is the table itself and all its partitions.
	Parts []part `json:"parts"`
	// Publication is the one of ours that holds the table. Membership is the OID of that entry, so it
	// changes when the table is taken out and put back.
	Publication string `json:"publication,omitempty"`
	Membership  uint32 `json:"membership,omitempty"`
}

// column is one column that pgoutput sends.
type column struct {
	// Num is the column's number, which outlasts a rename and is never used again.
	Num  int    `json:"num"`
	Name string `json:"name"`
	Type uint32 `json:"type"`
	Mod  int32  `json:"mod"`
	Dims int    `json:"dims,omitempty"`
	// Altered is the transaction that last changed the column's definition.
	Altered uint32 `json:"altered,omitempty"`
	// Backfilled says that rows older than the column read a default in it.
	Backfilled bool `json:"backfilled,omitempty"`
	// Labels is an enum's labels, oldest first.
	Labels []string `json:"labels,omitempty"`
}

// part is a table or a partition.
type part struct {
	OID uint32 `json:"oid"`
	// File changes whenever the rows are truncated or rewritten. Altered is the transaction that last
	// changed it, or anything else about the part.
	File    uint32 `json:"file,omitempty"`
	Altered uint32 `json:"altered,omitempty"`
	// Attached is the transaction that made it a partition. Born says that it has never been anything else.
	Attached uint32 `json:"attached,omitempty"`
	Born     bool   `json:"born,omitempty"`
}

func (d *definition) table(pipeline string) change.Table {
	return change.Table{Server: pipeline, Database: d.Schema, Name: d.Name}
}

func (d *definition) sameName(other *definition) bool {
	return d.Schema == other.Schema && d.Name == other.Name
}

// logsOldRows reports whether the log holds the whole old row of each update and delete.
func (d *definition) logsOldRows() bool { return len(d.Identity) == len(d.Columns) }

func (d *definition) quoted() string { return pgx.Identifier{d.Schema, d.Name}.Sanitize() }

// only names the table without the tables that inherit from it, which are synced by themselves.
func (d *definition) only() string {
	if d.Partitioned {
		return d.quoted()
	}
	return "ONLY " + d.quoted()
}

func byNum(columns []column, num int) (column, bool) {
	return find(columns, func(c column) bool { return c.Num == num })
}

func byName(columns []column, name string) (column, bool) {
	return find(columns, func(c column) bool { return c.Name == name })
}

func find[T any](list []T, match func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i], true
	}
	return found, false
}

// listTables leaves out partitions, whose rows belong to their root, and the server's own tables.
const listTables = `
SELECT c.oid, n.nspname, c.relname, c.relpersistence = 'p'
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't' AND c.oid >= 16384
  AND n.nspname NOT IN ('information_schema', 'dlc_connect_guard')`

// describeTables takes no locks, so DDL never blocks it.
//
// ATTACH PARTITION rewrites the catalog row of each of a table's columns but not those of its system
// columns. So a partition was born as one if some column's row is as old as that of ctid.
const describeTables = `
WITH RECURSIVE tree AS (
  SELECT oid AS root, oid, NULL::xid AS attached FROM pg_class WHERE oid = ANY($1)
  UNION ALL
  SELECT tree.root, i.inhrelid, i.xmin
  FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition
), parts AS (
  SELECT tree.root, array_agg(c.oid) FILTER (WHERE c.relkind = 'r') AS leaves,
    json_agg(json_build_object(
      'oid', c.oid::int8, 'file', c.relfilenode::int8, 'altered', c.xmin::text::int8, 'attached', tree.attached::text::int8,
      'born', c.relispartition AND (
        SELECT bool_or(a.xmin = s.xmin AND a.cmin = s.cmin) FROM pg_attribute a, pg_attribute s
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND s.attrelid = c.oid AND s.attnum = -1)
    ) ORDER BY c.oid) AS parts
  FROM tree JOIN pg_class c ON c.oid = tree.oid GROUP BY tree.root
)
SELECT c.oid, json_build_object(
  'schema', n.nspname, 'name', c.relname, 'partitioned', c.relkind = 'p', 'last_column', c.relnatts,
  'columns', cols.list, 'parts', parts.parts,
  'virtual', unsendable.name, 'identity', CASE WHEN unsendable.name IS NULL THEN cols.identity END,
  'publication', member.pubname, 'membership', member.oid::int8,
  'primary_key', (SELECT k.oid::int8 FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype = 'p'),
  'deferrable', EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND NOT i.indimmediate),
  'key', (SELECT (i.indkey::int2[])[0:i.indnkeyatts - 1] FROM pg_index i
          WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid AND (i.indisprimary OR i.indisreplident)
          ORDER BY i.indisreplident DESC LIMIT 1))
FROM parts JOIN pg_class c ON c.oid = parts.root JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN (SELECT r.prrelid, r.oid, p.pubname FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
           WHERE p.pubname = ANY($2)) member ON member.prrelid = c.oid
CROSS JOIN LATERAL (
  SELECT min(a.attname::text) AS name FROM pg_class leaf JOIN pg_attribute a ON a.attrelid = leaf.oid
  WHERE leaf.oid = ANY(parts.leaves) AND leaf.relreplident = 'f' AND a.attgenerated = 'v' AND NOT a.attisdropped
) unsendable
CROSS JOIN LATERAL (
  SELECT json_agg(json_build_object(
      'num', a.attnum, 'name', a.attname, 'type', a.atttypid::int8, 'mod', a.atttypmod, 'dims', a.attndims,
      'altered', a.xmin::text::int8,
      'backfilled', CASE WHEN c.relkind = 'r' THEN a.atthasmissing ELSE (
        SELECT bool_or(atthasmissing) FROM pg_attribute WHERE attrelid = ANY(parts.leaves) AND attname = a.attname) END,
      'labels', CASE WHEN a.atttypid >= 16384 THEN (
        SELECT json_agg(e.enumlabel ORDER BY e.oid) FROM pg_type t
        JOIN pg_enum e ON e.enumtypid = greatest(t.typelem, t.typbasetype, CASE WHEN t.typtype = 'e' THEN t.oid END)
        WHERE t.oid = a.atttypid) END
    ) ORDER BY a.attnum) AS list,
    array_agg(a.attnum ORDER BY a.attnum) FILTER (WHERE (
      SELECT bool_and(leaf.relreplident = 'f' OR EXISTS (
        SELECT FROM pg_index i JOIN pg_attribute k ON k.attrelid = i.indrelid AND k.attname = a.attname
        WHERE i.indrelid = leaf.oid AND i.indimmediate AND i.indisvalid
          AND k.attnum = ANY((i.indkey::int2[])[0:i.indnkeyatts - 1])
          AND CASE leaf.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident ELSE false END))
      FROM pg_class leaf WHERE leaf.oid = ANY(coalesce(parts.leaves, ARRAY[c.oid])))) AS identity
  FROM pg_attribute a
  WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    AND (a.attgenerated = '' OR a.attgenerated = 's' AND current_setting('server_version_num')::int >= 180000)
) cols`

// selection is the selected tables as they are now.
type selection struct {
	tables definitions
	// unlogged names the selected tables that write no log, and so cannot be synced.
	unlogged []string
	// newest is the highest OID of any table, selected or not.
	newest uint32
}

func (s *Source) describeSelected(ctx context.Context, conn *pgx.Conn) (selection, error) {
	var (
		found    selection
		selected []uint32
		oid      uint32
		name     change.Table
		logged   bool
	)
	rows, _ := conn.Query(ctx, listTables)
	_, err := pgx.ForEachRow(rows, []any{&oid, &name.Database, &name.Name, &logged}, func() error {
		found.newest = max(found.newest, oid)
		switch {
		case !s.settings.Tables.Has(name):
		case logged:
			selected = append(selected, oid)
		default:
			found.unlogged = append(found.unlogged, name.Qualified())
		}
		return nil
	})
	if err != nil {
		return found, fmt.Errorf("list tables: %w", err)
	}
	found.tables, err = s.describe(ctx, conn, selected...)
	return found, err
}

// definitions holds tables by OID.
type definitions map[uint32]*definition

// describe leaves out the tables that are gone, and those with no columns.
func (s *Source) describe(ctx context.Context, conn *pgx.Conn, oids ...uint32) (definitions, error) {
	var (
		found = definitions{}
		oid   uint32
		def   *definition
	)
	rows, _ := conn.Query(ctx, describeTables, oids, s.publications.names())
	_, err := pgx.ForEachRow(rows, []any{&oid, &def}, func() error {
		if len(def.Columns) > 0 {
			found[oid] = def
		}
		def = nil
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("describe tables: %w", err)
	}
	return found, nil
}

// endOfLog returns a position after every transaction that is visible now. It takes a transaction id so
// that a commit record follows: else an idle server might never send that position.
func endOfLog(ctx context.Context, conn *pgx.Conn) (pglogrepl.LSN, error) {
	var end pglogrepl.LSN
	if err := conn.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn()::text, txid_current()").Scan(&end, nil); err != nil {
		return 0, fmt.Errorf("find the end of the log: %w", err)
	}
	return end, nil
}
