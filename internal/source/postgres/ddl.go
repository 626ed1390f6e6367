package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// This file works out what DDL did to a table. The log shows only the names and types of columns, and the server's
// catalog keeps traces of DDL but no history. Where the traces are ambiguous, the answer is that rows changed.

// sameLayout reports whether two columns look alike in the log.
func sameLayout(a, b column) bool { return a.Name == b.Name && a.Type == b.Type && a.Mod == b.Mod }

// identify numbers the columns that the log shows, which it only names. They lie in time between old,
// the columns before them, and the catalog's definition now, which is nil if the table is gone.
//
// Columns come in the order of their numbers, and one that exists now cannot have been missing between
// two others. So each is either the next that exists now, or one before it that has been dropped since.
// Where names do not settle which, the one that exists now is returned as doubted.
func identify(logged, old []column, now *definition) (columns []column, doubted []int) {
	var live []column
	if now != nil {
		live = now.Columns
	}
	if slices.EqualFunc(logged, live, sameLayout) {
		return live, nil
	}
	last, lastOld := 0, 0
	if len(old) > 0 {
		lastOld = old[len(old)-1].Num
	}
	for _, c := range logged {
		next, exists := find(live, func(c column) bool { return c.Num > last })
		dropped := func(c column) bool { return c.Num > last && (!exists || c.Num < next.Num) }
		// A column that came after old and has gone again.
		passing := column{Num: max(last, lastOld) + 1}

		match, found := find(old, func(o column) bool { return dropped(o) && o.Name == c.Name })
		switch {
		case found:
		case exists && (next.Name == c.Name || !dropped(passing) && !slices.ContainsFunc(old, dropped)):
			match = next
		case dropped(passing):
			match = passing
		default:
			match, _ = find(old, dropped)
		}
		if !found && exists && match.Num != next.Num {
			doubted = append(doubted, next.Num)
		}
		c.Num, c.Dims, last = match.Num, match.Dims, match.Num
		if before, ok := byNum(old, c.Num); ok && before.Type == c.Type {
			c.Dims = before.Dims
		}
		columns = append(columns, c)
	}
	return columns, doubted
}

// withColumns returns the table after its columns have changed, and the renames among them.
func (t table) withColumns(columns []column) (_ table, renamed map[string]string) {
	old := t.columns()
	for _, o := range old {
		if _, kept := byNum(columns, o.Num); !kept {
			t.Retired = append(slices.Clip(t.Retired), o.Name)
		}
	}
	for _, c := range columns {
		o, existed := byNum(old, c.Num)
		if existed && o.Name == c.Name {
			continue
		}
		if existed {
			if renamed == nil {
				renamed = map[string]string{}
			}
			renamed[o.Name] = c.Name
		}
		// A column that seems new though its number is not has values that the lake lacks.
		if slices.Contains(t.Retired, c.Name) || !existed && c.Num <= t.Known.LastColumn {
			t.Doubted = append(slices.Clip(t.Doubted), c.Num)
		}
	}
	t.Seen = columns
	return t, renamed
}

// filledColumns names the columns of now whose values in existing rows may differ from the lake's.
// With trustWidening, a conversion to a wider type is taken to have kept the values: the catalog does not
// say whether it had a USING clause.
func filledColumns(t *table, now *definition, trustWidening bool) []string {
	after, _ := t.withColumns(now.Columns)
	rewritten := rewritten(t.Known, now)
	var filled []string
	for _, c := range now.Columns {
		before, existed := byNum(t.Known.Columns, c.Num)
		added := !existed && (c.Backfilled && !slices.Contains(t.Defaulted, c.Num) || rewritten)
		converted := existed && rewritten && before.Altered != c.Altered && (!trustWidening || !widens(before, c))
		relabelled := existed && before.Type == c.Type && !slices.Equal(before.Labels, c.Labels[:min(len(before.Labels), len(c.Labels))])
		if added || converted || relabelled || slices.Contains(after.Doubted, c.Num) {
			filled = append(filled, c.Name)
		}
	}
	return filled
}

// rewritten reports whether the table or a partition has been given a new file.
func rewritten(before, now *definition) bool {
	return slices.ContainsFunc(now.Parts, func(p part) bool {
		was, ok := partOf(before, p.OID)
		return ok && was.File != p.File
	})
}

// voidsPages reports whether a load cannot go on from the page that it had got to: rows have moved or left with no change
// in the log, or the table has been published anew.
func voidsPages(before, now *definition) bool {
	return before.Membership != now.Membership || slices.ContainsFunc(before.Parts, func(was part) bool {
		p, ok := partOf(now, was.OID)
		return !ok || p.File != was.File || p.Attached != was.Attached
	})
}

func widens(from, to column) bool {
	integers := []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID}
	rank := slices.Index(integers, from.Type)
	return rank >= 0 && slices.Index(integers, to.Type) > rank || from.Type == pgtype.Float4OID && to.Type == pgtype.Float8OID
}

func partOf(def *definition, oid uint32) (part, bool) {
	return find(def.Parts, func(p part) bool { return p.OID == oid })
}

// lostRows reports whether a partition has been dropped, detached or truncated by itself.
func lostRows(t *table, now *definition) bool {
	return now.Partitioned && slices.ContainsFunc(t.Known.Parts, func(before part) bool {
		p, ok := partOf(now, before.OID)
		return !ok || p.Attached != before.Attached || p.File != before.File && p.Altered != t.Truncated
	})
}

// gainedRows reports whether a table that holds rows has been attached as a partition.
func gainedRows(ctx context.Context, conn *pgx.Conn, t *table, now *definition) (bool, error) {
	for _, p := range now.Parts {
		if before, ok := partOf(t.Known, p.OID); p.Born || ok && before.Attached == p.Attached {
			continue
		}
		var empty bool
		if err := conn.QueryRow(ctx, "SELECT coalesce(pg_relation_size($1::oid) = 0, false)", p.OID).Scan(&empty); err != nil {
			return false, fmt.Errorf("measure a partition of %s: %w", now.quoted(), err)
		}
		if !empty || p.File == 0 { // One with no file has partitions of its own.
			return true, nil
		}
	}
	return false, nil
}

// wasUnpublished reports whether the log may lack changes because the table left its publication.
func wasUnpublished(ctx context.Context, conn *pgx.Conn, t *table, now *definition) (bool, error) {
	if t.Known.Membership == 0 || t.Known.Membership == now.Membership {
		return false, nil
	}
	if guarded, err := isGuarded(ctx, conn); !guarded {
		return true, err
	}
	var unbroken bool
	err := conn.QueryRow(ctx, `WITH RECURSIVE entries (oid) AS (
		SELECT $1::oid UNION SELECT after FROM entries JOIN dlc_connect_guard.round_trips ON before = entries.oid
	) SELECT $2::oid IN (TABLE entries)`, t.Known.Membership, now.Membership).Scan(&unbroken)
	if err != nil && !hasCode(err, codeNoTable, codeDenied) {
		return false, fmt.Errorf("ask the guard about %s: %w", now.quoted(), err)
	}
	return !unbroken, nil
}
