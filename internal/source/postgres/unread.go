package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// Unread returns, for each of the shapes that Tables gave, the table's columns that it lacks. Those are the generated
// columns that the server does not log.
func (s *Source) Unread(ctx context.Context, shapes []*change.Shape) (map[change.Table][]string, error) {
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	generated := map[change.Table][]string{}
	table := change.Table{Server: s.settings.Pipeline}
	var column string
	rows, _ := conn.Query(ctx, `
		SELECT n.nspname, c.relname, a.attname
		FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE a.attgenerated <> '' AND NOT a.attisdropped ORDER BY a.attnum`)
	_, err = pgx.ForEachRow(rows, []any{&table.Database, &table.Name, &column}, func() error {
		generated[table] = append(generated[table], column)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list generated columns: %w", err)
	}
	unread := map[change.Table][]string{}
	for _, shape := range shapes {
		unread[shape.Table] = slices.DeleteFunc(generated[shape.Table], func(name string) bool {
			return slices.ContainsFunc(shape.Fields, func(f change.Field) bool { return f.Name == name })
		})
	}
	return unread, nil
}
