package keyindex

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// Values is a map of strings for one table, of which all but the latest are on disk. It lasts as long as the
// process. No value may be empty. It is not safe for concurrent use.
type Values struct {
	pool  *Pool
	space keyspace
	limit int

	latest  map[string]string
	spilled bool
}

// NewValues returns an empty map that keeps up to limit keys in memory, or all if the pool is nil. It takes the
// place of any earlier one for the table.
func NewValues(pool *Pool, view *commit.View, limit int) *Values {
	space := uuid.NewSHA1(uuid.UUID(keyspaceOf(view)), []byte("values"))
	return &Values{pool: pool, space: keyspace(space), limit: limit, latest: map[string]string{}}
}

// Get returns a key's value, or "" if it has none.
func (v *Values) Get(key string) (string, error) {
	if value, ok := v.latest[key]; ok || !v.spilled {
		return value, nil
	}
	value, err := v.pool.get(v.space.key(key))
	return string(value), err
}

// Set gives a key a value. The key must not start with the byte 0xff.
func (v *Values) Set(key, value string) { v.latest[key] = value }

// Trim moves the keys in memory to disk if there are too many.
func (v *Values) Trim(ctx context.Context) error {
	if len(v.latest) <= v.limit || v.pool == nil || v.pool.Directory == "" {
		return nil
	}
	err := v.pool.ingest(ctx, v.space, !v.spilled, func(w *spillWriter) {
		for _, key := range slices.Sorted(maps.Keys(v.latest)) {
			w.write(v.space.key(key), []byte(v.latest[key]), true)
		}
	})
	if err != nil {
		return err
	}
	v.latest = map[string]string{}
	v.spilled = true
	return nil
}

// Each calls visit once with each key that starts with prefix.
func (v *Values) Each(prefix string, visit func(key, value string)) error {
	for key, value := range v.latest {
		if strings.HasPrefix(key, prefix) {
			visit(key, value)
		}
	}
	if !v.spilled {
		return nil
	}
	db, err := v.pool.open()
	if err != nil {
		return err
	}
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: v.space.key(prefix), UpperBound: v.space.key("\xff")})
	if err != nil {
		return v.pool.explain(err)
	}
	for it.First(); it.Valid(); it.Next() {
		key := string(it.Key()[len(v.space):])
		if !strings.HasPrefix(key, prefix) {
			break
		}
		if _, replaced := v.latest[key]; !replaced {
			visit(key, string(it.Value()))
		}
	}
	return v.pool.explain(it.Close())
}
