package keyindex

import (
	"context"
	"errors"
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
	pool *Pool
	// prefix sets the map's keys apart in the database.
	prefix uuid.UUID
	limit  int

	latest  map[string]string
	spilled bool
}

// NewValues returns an empty map that keeps up to limit keys in memory, or all if the pool is nil. It takes the
// place of any earlier one for the table.
func NewValues(pool *Pool, view *commit.View, limit int) *Values {
	return &Values{pool: pool, prefix: uuid.NewSHA1(identify(view), []byte("values")), limit: limit, latest: map[string]string{}}
}

func (v *Values) diskKey(key string) []byte {
	return append(v.prefix[:len(v.prefix):len(v.prefix)], key...)
}

// Get returns a key's value, or "" if it has none.
func (v *Values) Get(key string) (string, error) {
	if value, ok := v.latest[key]; ok || !v.spilled {
		return value, nil
	}
	db, err := v.pool.open()
	if err != nil {
		return "", err
	}
	stored, closer, err := db.Get(v.diskKey(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", v.pool.fault(err)
	}
	value := string(stored)
	return value, closer.Close()
}

// Set gives a key a value. The key must not start with the byte 0xff.
func (v *Values) Set(key, value string) { v.latest[key] = value }

// Trim moves the keys in memory to disk if there are too many.
func (v *Values) Trim(ctx context.Context) error {
	if len(v.latest) <= v.limit || v.pool == nil || v.pool.Directory == "" {
		return nil
	}
	db, err := v.pool.open()
	if err != nil {
		return err
	}
	w := &spillWriter{pool: v.pool, db: db}
	defer w.remove()
	if !v.spilled {
		w.err = erase(ctx, db, v.prefix)
	}
	for _, key := range slices.Sorted(maps.Keys(v.latest)) {
		w.write(v.diskKey(key), []byte(v.latest[key]), true)
	}
	if err = w.close(); err == nil {
		err = db.Ingest(ctx, w.paths)
	}
	if err != nil {
		return v.pool.fault(err)
	}
	v.latest, v.spilled = map[string]string{}, true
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
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: v.diskKey(prefix), UpperBound: v.diskKey("\xff")})
	if err != nil {
		return v.pool.fault(err)
	}
	for it.First(); it.Valid(); it.Next() {
		key := string(it.Key()[len(v.prefix):])
		if !strings.HasPrefix(key, prefix) {
			break
		}
		if _, replaced := v.latest[key]; !replaced {
			visit(key, string(it.Value()))
		}
	}
	return v.pool.fault(it.Close())
}
