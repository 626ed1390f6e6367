package keyindex

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// An index's key in the database is its keyspace, one of these kinds and, for the first two, the row's key. A row key's
// value is a run of places, each two varints. Rows found in files are merged onto it, so reading files needs no look-ups.
const (
	shortKind = 'k'
	longKind  = 'l'
	stateKind = 's'
)

// keyspace is the prefix of all that one Index or one Values has in the database.
type keyspace uuid.UUID

// keyspaceOf tells tables apart. A renamed table keeps its UUID, and may have an index under each name, whose file ids differ.
func keyspaceOf(view *commit.View) keyspace {
	return keyspace(uuid.NewSHA1(view.Metadata.TableUUID(), []byte(view.Name.String())))
}

func (s keyspace) key(suffix string) []byte { return append(s[:], suffix...) }

func (s keyspace) stateKey() []byte { return append(s[:], stateKind) }

// rowKey appends to dst the database's key for a row's key, which may be padded.
func (s keyspace) rowKey(dst, key []byte) []byte {
	dst = append(dst, s[:]...)
	if len(key) > shortBytes {
		return append(append(dst, longKind), key...)
	}
	return append(append(dst, shortKind), bytes.TrimRight(key, "\x00")...)
}

// get returns a key's value, or nil if it has none.
func (p *Pool) get(key []byte) ([]byte, error) {
	db, err := p.open()
	if err != nil {
		return nil, err
	}
	value, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, p.explain(err)
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

// ingest adds to the database, in one atomic step, the keys that fill writes. If fresh is set, it first removes what
// the keyspace holds.
func (p *Pool) ingest(ctx context.Context, s keyspace, fresh bool, fill func(*spillWriter)) error {
	db, err := p.open()
	if err != nil {
		return err
	}
	w := &spillWriter{pool: p, db: db}
	if fresh {
		// A range delete would lie over every later spill, and have them merged.
		w.err = db.Excise(ctx, pebble.KeyRange{Start: s.key(""), End: s.key("\xff")})
	}
	fill(w)
	w.endFile()
	if w.err == nil {
		w.err = db.Ingest(ctx, w.paths)
	}
	for _, path := range w.paths {
		_ = os.Remove(path) // The database has taken it, or the next start clears it away.
	}
	return p.explain(w.err)
}

// spillWriter writes sorted keys to files for the database to take over. It keeps the first error.
type spillWriter struct {
	pool  *Pool
	db    *pebble.DB
	paths []string
	file  *sstable.Writer
	keys  int
	err   error
}

// write sets a key's value if whole is set, and otherwise appends to it. An empty value deletes the key.
func (w *spillWriter) write(key, value []byte, whole bool) {
	// A file's Bloom filter is read in one piece, and must be small enough to stay in the cache.
	const keysInFile = 256 << 10
	w.keys++
	if w.keys%keysInFile == 0 {
		w.endFile()
	}
	if w.file == nil && w.err == nil {
		w.paths = append(w.paths, filepath.Join(w.pool.scratch(), uuid.NewString()+".sst"))
		var f vfs.File
		f, w.err = vfs.Default.Create(w.paths[len(w.paths)-1], vfs.WriteCategoryUnspecified)
		if w.err == nil {
			w.file = sstable.NewWriter(objstorageprovider.NewFileWritable(f), w.pool.options.MakeWriterOptions(0, w.db.TableFormat()))
		}
	}
	switch {
	case w.err != nil:
	case len(value) == 0:
		w.err = w.file.Delete(key)
	case whole:
		w.err = w.file.Set(key, value)
	default:
		w.err = w.file.Merge(key, value)
	}
}

func (w *spillWriter) endFile() {
	if w.file != nil {
		w.err = errors.Join(w.err, w.file.Close())
		w.file = nil
	}
}

// findPlaces calls visit with the places that the database has for the keys with the wanted indexes.
func (p *Pool) findPlaces(s keyspace, keys [][]byte, wanted []int, visit func(int, place)) error {
	// More look-ups run than there are cores, since each may wait for the disk.
	const run, atOnce = 1024, 8
	db, err := p.open()
	if err != nil {
		return err
	}
	slices.SortFunc(wanted, func(a, b int) int { return bytes.Compare(keys[a], keys[b]) })
	type hit struct {
		i int
		place
	}
	runs := slices.Collect(slices.Chunk(wanted, run))
	hits := make([][]hit, len(runs))
	find := func(n int) error {
		it, err := db.NewIter(nil)
		if err != nil {
			return err
		}
		var name []byte
		for _, i := range runs[n] {
			name = s.rowKey(name[:0], keys[i])
			if !it.SeekPrefixGE(name) {
				if it.Error() != nil {
					break
				}
				continue
			}
			err := decodePlaces(it.Value(), func(p place) { hits[n] = append(hits[n], hit{i, p}) })
			if err != nil {
				return errors.Join(err, it.Close())
			}
		}
		return it.Close()
	}
	var g errgroup.Group
	g.SetLimit(atOnce * runtime.GOMAXPROCS(0))
	for n := range runs {
		g.Go(func() error { return find(n) })
	}
	err = g.Wait()
	for _, h := range slices.Concat(hits...) {
		visit(h.i, h.place)
	}
	return p.explain(err)
}

// placesBetween calls visit with the places of the short keys from first to last, and each one's key. The key is
// padded to the length that its first byte gives a whole number.
func (p *Pool) placesBetween(s keyspace, first, last []byte, visit func(key []byte, p place)) error {
	db, err := p.open()
	if err != nil {
		return err
	}
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: s.rowKey(nil, first), UpperBound: append(s.rowKey(nil, last), 0)})
	if err != nil {
		return p.explain(err)
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		var padded [shortBytes]byte
		copy(padded[:], it.Key()[len(s)+1:])
		key := padded[:1+padded[0]&0x0f]
		err = decodePlaces(it.Value(), func(p place) { visit(key, p) })
	}
	return p.explain(errors.Join(err, it.Close()))
}

func decodePlaces(value []byte, visit func(place)) error {
	for len(value) > 0 {
		file, a := binary.Uvarint(value)
		position, b := binary.Uvarint(value[max(a, 0):])
		if a <= 0 || b <= 0 {
			return errors.New("an entry is damaged")
		}
		visit(place{FileID(file), uint32(position)})
		value = value[a+b:]
	}
	return nil
}
