package postgres

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// Tables implements source.Inspector.
func (s *Source) Tables(ctx context.Context) ([]*change.Shape, error) {
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	now, err := s.describeSelected(ctx, conn)
	if err != nil {
		return nil, err
	}
	types := &types{conn: conn}
	var shapes []*change.Shape
	for _, def := range now.tables {
		l, err := newLayout(ctx, types, def.table(s.settings.Pipeline), def.Columns, def.Key)
		if err != nil {
			return nil, err
		}
		shapes = append(shapes, l.shape)
	}
	slices.SortFunc(shapes, func(a, b *change.Shape) int { return strings.Compare(a.Table.Qualified(), b.Table.Qualified()) })
	return shapes, nil
}

// Scan implements source.Scanner.
func (s *Source) Scan(ctx context.Context, shape *change.Shape, visit func(row []byte) error) error {
	return s.reading(ctx, shape, func(conn *pgx.Conn, def *definition, l *layout) error {
		return l.read(ctx, conn, def, "", nil, l.printing(visit))
	})
}

// Lookup implements source.Scanner.
func (s *Source) Lookup(ctx context.Context, shape *change.Shape, keys [][]byte, visit func(row []byte) error) error {
	return s.reading(ctx, shape, func(conn *pgx.Conn, def *definition, l *layout) error {
		return l.lookup(ctx, conn, def, keys, l.printing(visit))
	})
}

// Reread implements source.Rereader.
func (s *Source) Reread(
	ctx context.Context, shape *change.Shape, keys [][]byte, visit func(row []byte) error,
) (func(saved []byte) (bool, error), error) {
	connections := newPool(s, 1)
	defer connections.closeIdle()
	var oid uint32
	err := connections.use(ctx, func(conn *pgx.Conn) (err error) {
		oid, err = findTable(ctx, conn, shape.Table)
		return err
	})
	if err == nil {
		err = s.awaitWriters(ctx, connections, oid, shape.Table)
	}
	if err == nil {
		err = s.Lookup(ctx, shape, keys, visit)
	}
	if err != nil {
		return nil, err
	}
	var end pglogrepl.LSN
	err = connections.use(ctx, func(conn *pgx.Conn) (err error) {
		end, err = endOfLog(ctx, conn)
		return err
	})
	// DDL may have changed the rows too, so that must have been followed as well.
	return func(saved []byte) (bool, error) {
		at, err := parseState(saved)
		return at.Followed >= end, err
	}, err
}

func quoteTable(name change.Table) string { return pgx.Identifier{name.Database, name.Name}.Sanitize() }

func findTable(ctx context.Context, conn *pgx.Conn, name change.Table) (oid uint32, err error) {
	if err := conn.QueryRow(ctx, "SELECT $1::text::regclass::oid", quoteTable(name)).Scan(&oid); err != nil {
		return 0, fmt.Errorf("find %s: %w", quoteTable(name), err)
	}
	return oid, nil
}

// printing returns a visitor of queried values that passes each row to visit as JSON.
func (l *layout) printing(visit func(row []byte) error) func([]byte) error {
	printer := typed.NewPrinter(l.shape)
	var row typed.Row
	var text []byte
	return func(values []byte) error {
		row = l.appendQueried(row[:0], values)
		text = printer.Append(text[:0], row)
		return visit(text)
	}
}

// reading calls read with the table that now has the shape's name, and a layout of the shape's columns.
func (s *Source) reading(ctx context.Context, shape *change.Shape, read func(*pgx.Conn, *definition, *layout) error) error {
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	name := quoteTable(shape.Table)
	// The lock keeps the columns' types as they are described. A query takes it with no more rights than reading needs.
	if _, err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SELECT FROM "+name+" LIMIT 0"); err != nil {
		return fmt.Errorf("find %s: %w", name, err)
	}
	oid, err := findTable(ctx, conn, shape.Table)
	if err != nil {
		return err
	}
	now, err := s.describe(ctx, conn, oid)
	if err != nil {
		return err
	}
	def := now[oid]
	if def == nil {
		return fmt.Errorf("%s has been dropped", name)
	}
	columns := make([]column, len(shape.Fields))
	for i, field := range shape.Fields {
		var ok bool
		columns[i], ok = byName(def.Columns, field.Name)
		if !ok {
			return fmt.Errorf("%s no longer has the column %q", name, field.Name)
		}
	}
	l, err := newLayout(ctx, &types{conn: conn}, shape.Table, columns, nil)
	if err != nil {
		return err
	}
	if err := read(conn, def, l); err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return nil
}

// lookup leaves the parameters untyped, so the server reads each as its column's type.
func (l *layout) lookup(ctx context.Context, conn *pgx.Conn, def *definition, keys [][]byte, visit func([]byte) error) error {
	var params [][]byte
	equals := func(name string, value []byte) (string, error) {
		if string(value) == "null" {
			return quote(name) + " IS NULL", nil
		}
		column := slices.IndexFunc(l.shape.Fields, func(f change.Field) bool { return f.Name == name })
		if column < 0 {
			return "", errors.New("the table has no such column")
		}
		text, err := serverText(l.shape.Fields[column].Type, value)
		params = append(params, []byte(text))
		return l.matches(name, column, len(params)), err
	}
	return source.QueryKeys(keys, equals, func(where string) error {
		defer func() { params = nil }()
		return l.read(ctx, conn, def, where, params, visit)
	})
}

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// serverText spells a canonical JSON value as the server reads it.
func serverText(typ iceberg.Type, value json.RawMessage) (text string, err error) {
	list, isList := typ.(*iceberg.ListType)
	switch {
	case typ == iceberg.PrimitiveTypes.Binary:
		var raw []byte
		err = json.Unmarshal(value, &raw)
		return `\x` + hex.EncodeToString(raw), err
	case value[0] == '"':
		err = json.Unmarshal(value, &text)
		return text, err
	case !isList:
		return string(value), nil
	}
	var elements []json.RawMessage
	if err := json.Unmarshal(value, &elements); err != nil {
		return "", err
	}
	texts := make([]string, len(elements))
	for i, element := range elements {
		texts[i], err = serverText(list.Element, element)
		if err != nil {
			return "", err
		}
		if element[0] == '"' {
			texts[i] = `"` + arrayEscaper.Replace(texts[i]) + `"`
		}
	}
	return "{" + strings.Join(texts, ",") + "}", nil
}

// Now implements source.Scanner.
func (s *Source) Now(ctx context.Context) (func(saved []byte) (bool, error), error) {
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	end, err := endOfLog(ctx, conn)
	if err != nil {
		return nil, err
	}
	return func(saved []byte) (bool, error) {
		if saved == nil {
			return false, nil
		}
		at, err := parseState(saved)
		if err != nil || at.Steps != nil || at.loading() {
			return false, err
		}
		if at.Followed >= end {
			return true, nil
		}
		return s.nothingPending(ctx, at, end)
	}, nil
}

// peekLimit is how many messages nothingPending looks through. The slot may trail the saved position.
const peekLimit = 100_000

// nothingPending reports whether a pipeline that is stopped has nothing to read before end. The log of
// an idle server still grows, so its position alone would always say that it lags.
func (s *Source) nothingPending(ctx context.Context, at state, end pglogrepl.LSN) (bool, error) {
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return false, err
	}
	defer hangUp(conn)
	found, err := s.findSlot(ctx, conn)
	if found == nil || found.holder != 0 || found.lost || found.foreign || found.confirmed > at.LSN {
		return false, err
	}
	now, err := s.describeSelected(ctx, conn)
	if err != nil || !at.matches(now.tables) {
		return false, err
	}
	var quiet bool
	err = conn.QueryRow(ctx, `
		SELECT (SELECT pg_current_wal_flush_lsn() >= $2::text::pg_lsn) AND (
		  SELECT count(*) < $4 AND coalesce(max(lsn) <= $3::text::pg_lsn, true)
		  FROM pg_logical_slot_peek_binary_changes($1, $2::text::pg_lsn, $4::int, 'proto_version', '1', 'publication_names', $5))`,
		at.Slot, end.String(), at.LSN.String(), peekLimit, strings.Join(s.publications.names(), ",")).Scan(&quiet)
	if hasCode(err, codeInUse, codeTerminated) { // The pipeline has started meanwhile.
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look into slot %s: %w", at.Slot, err)
	}
	return quiet, nil
}
