package keyindex

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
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
)

// A key in the database is the table's identity, one of these, and for the first two the row's key. The value is a run
// of places, each two varints. Rows found in files are merged onto it, so that reading files needs no look-ups.
const (
	shortKind = 'k'
	longKind  = 'l'
	stateKind = 's'
)

func (x *Index) diskKey(dst, key []byte) []byte {
	if dst = append(dst, x.table[:]...); len(key) > shortBytes {
		return append(append(dst, longKind), key...)
	}
	return append(append(dst, shortKind), bytes.TrimRight(key, "\x00")...)
}

func (x *Index) stateKey() []byte { return append(slices.Clone(x.table[:]), stateKind) }

// erase removes all that the database holds under a prefix. A range delete would lie over every later spill, and have them merged.
func erase(ctx context.Context, db *pebble.DB, prefix uuid.UUID) error {
	return db.Excise(ctx, pebble.KeyRange{Start: slices.Clone(prefix[:]), End: append(slices.Clone(prefix[:]), 0xff)})
}

// spill moves the keys in memory to the database, in one atomic step with the state that they complete. With no
// state, the database describes no snapshot until the next spill.
func (x *Index) spill(ctx context.Context, state []byte) error {
	db, err := x.Pool.open()
	if err != nil {
		return err
	}
	if !x.spilled {
		err = erase(ctx, db, x.table)
	}
	w := &spillWriter{pool: x.Pool, db: db, err: err}
	defer w.remove()
	x.writePlaces(w)
	// In a file with the last keys, the state would make that file span all the keys still to come.
	w.err = w.close()
	w.write(x.stateKey(), state, true)
	if err = w.close(); err == nil {
		err = db.Ingest(ctx, w.paths)
	}
	if err != nil {
		return x.Pool.fault(err)
	}
	x.places, x.twins, x.spilled, x.unsaved = Map[place]{}, Map[[]place]{}, true, state == nil
	x.account()
	return nil
}

func (x *Index) writePlaces(w *spillWriter) {
	var name, value []byte
	write := func(key []byte, first place) {
		twins, _ := x.twins.Get(key)
		name, value = x.diskKey(name[:0], key), value[:0]
		for i := -1; i < len(twins); i++ {
			p := first
			if i >= 0 {
				p = twins[i]
			}
			if x.live(p) != nil {
				value = binary.AppendUvarint(binary.AppendUvarint(value, uint64(p.file&^final)), uint64(p.position))
			}
		}
		if whole := first.file&final != 0 || !x.spilled; len(value) > 0 || whole && x.spilled {
			w.write(name, value, whole)
		}
	}
	var key []byte
	for _, e := range x.places.takeShort() {
		key = e.key.append(key[:0])
		write(key, e.value)
	}
	for _, k := range slices.Sorted(maps.Keys(x.places.long)) {
		write([]byte(k), x.places.long[k])
	}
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

// write gives a key a value, or unless it is whole adds to the value. An empty value deletes the key.
func (w *spillWriter) write(key, value []byte, whole bool) {
	// A file's Bloom filter is read in one piece, and must be small enough to stay in the cache.
	const keysInFile = 256 << 10
	if w.keys++; w.keys%keysInFile == 0 {
		w.err = w.close()
	}
	if w.file == nil && w.err == nil {
		w.paths = append(w.paths, filepath.Join(w.pool.scratch(), uuid.NewString()+".sst"))
		var f vfs.File
		if f, w.err = vfs.Default.Create(w.paths[len(w.paths)-1], vfs.WriteCategoryUnspecified); w.err == nil {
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

func (w *spillWriter) close() error {
	if w.file != nil {
		w.err, w.file = errors.Join(w.err, w.file.Close()), nil
	}
	return w.err
}

func (w *spillWriter) remove() {
	for _, path := range w.paths {
		_ = os.Remove(path) // The database has taken it, or the next start clears it away.
	}
}

// findOnDisk returns the places that the database has for the keys with the given indexes.
func (x *Index) findOnDisk(keys [][]byte, wanted []int, visit func(i int, p place)) error {
	// More look-ups run than there are cores, since each may wait for the disk.
	const run, atOnce = 1024, 8
	db, err := x.Pool.open()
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
			if name = x.diskKey(name[:0], keys[i]); !it.SeekPrefixGE(name) {
				if it.Error() != nil {
					break
				}
				continue
			}
			for value := it.Value(); len(value) > 0; {
				file, a := binary.Uvarint(value)
				position, b := binary.Uvarint(value[max(a, 0):])
				if a <= 0 || b <= 0 {
					return errors.Join(errors.New("an entry is damaged"), it.Close())
				}
				hits[n], value = append(hits[n], hit{i, place{FileID(file), uint32(position)}}), value[a+b:]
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
	return x.Pool.fault(err)
}
