package keyindex

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// Pool holds the indexes of one output within a memory budget, and keeps the rest of them in a Pebble
// database. That is opened only once it is needed.
type Pool struct {
	// Directory has a numbered folder for each process that uses it at one time.
	Directory string
	// Memory is the budget in bytes.
	Memory int64
	Log    *slog.Logger

	// used is the memory of all indexes in bytes, and indexes counts those that use any.
	used, indexes atomic.Int64

	mu      sync.Mutex
	db      *pebble.DB
	lock    *pebble.Lock
	options *pebble.Options
	folder  string
	files   stoppableFS
}

// stoppableFS ends a compaction at its next file. Pebble's Close would wait for the whole of it, which can take minutes.
type stoppableFS struct {
	vfs.FS
	stopping atomic.Bool
}

func (fs *stoppableFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if fs.stopping.Load() && filepath.Ext(name) == ".sst" {
		return nil, pebble.ErrCancelledCompaction
	}
	return fs.FS.Create(name, category)
}

// The shares of the budget. The garbage collector may let the heap grow to twice what is live.
const heapShare, cacheShare = 0.4, 0.15

// over reports whether an index of the given size is to spill. Small ones never need to, since together they
// can add only a quarter to the budget.
func (p *Pool) over(size int64) bool {
	limit := int64(float64(p.Memory) * heapShare)
	return p.used.Load() > limit && size*4*p.indexes.Load() >= limit
}

// exists reports whether anything may have been saved.
func (p *Pool) exists() bool {
	_, err := os.Stat(p.Directory)
	return err == nil
}

// open returns the database, in the first numbered folder that no other process has locked.
func (p *Pool) open() (*pebble.DB, error) {
	const maxProcesses = 256
	p.mu.Lock()
	defer p.mu.Unlock()
	var err error
	for n := 0; p.lock == nil && n < maxProcesses; n++ {
		p.folder = filepath.Join(p.Directory, strconv.Itoa(n))
		if err := os.MkdirAll(p.folder, 0o700); err != nil {
			return nil, p.explain(err)
		}
		p.lock, err = pebble.LockDirectory(p.folder, vfs.Default)
	}
	if p.db == nil && err == nil {
		err = p.start()
		if err != nil {
			p.Log.Warn(fmt.Sprintf("The saved key index in %s cannot be opened, and is made anew: %v", p.folder, err))
			err = errors.Join(os.RemoveAll(p.database()), p.start())
		}
	}
	return p.db, p.explain(err)
}

func (p *Pool) database() string { return filepath.Join(p.folder, "db") }

// scratch holds the files that are being written for the database.
func (p *Pool) scratch() string { return filepath.Join(p.folder, "scratch") }

func (p *Pool) start() (err error) {
	p.files = stoppableFS{FS: vfs.Default}
	o := &pebble.Options{
		FormatMajorVersion: pebble.FormatVirtualSSTables, CacheSize: max(int64(float64(p.Memory)*cacheShare), 8<<20),
		Logger: pebbleLog{p.Log},
		// Pebble's default has a watcher of slow disks, whose goroutine outlives an Open that fails.
		FS: &p.files,
		// The read fails too, and the index is then made anew.
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}},
		// A spill of updates covers the whole range of keys, so levels in between would only add rewrites.
		// All keys are rewritten once eight spills overlap, which is half the threshold.
		LBaseMaxBytes: 1 << 40, L0CompactionThreshold: 16, L0StopWritesThreshold: 1000,
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	o.Levels[0].FilterPolicy, o.Levels[0].BlockSize = bloom.FilterPolicy(10), 2<<10
	// One index block for a file: the cache steps past each block in use to evict another, so those must be few.
	o.Levels[0].IndexBlockSize = 1 << 20
	o.TargetFileSizes[0] = 8 << 20
	o.EnsureDefaults()
	if err := errors.Join(os.RemoveAll(p.scratch()), os.Mkdir(p.scratch(), 0o700)); err != nil {
		return err
	}
	p.options = o
	p.db, err = pebble.Open(p.database(), o)
	return err
}

// explain adds the remedy to an error of the disk.
func (p *Pool) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the key index in %s: %w; make room there, or set another key_index.directory", p.Directory, err)
}

// Close closes the database. No index may be used after it.
func (p *Pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var err error
	if p.db != nil {
		p.files.stopping.Store(true)
		err = p.db.Close()
	}
	if p.lock != nil {
		err = errors.Join(err, p.lock.Close())
	}
	p.db, p.lock = nil, nil
	return p.explain(err)
}

type pebbleLog struct{ log *slog.Logger }

func (l pebbleLog) Infof(format string, args ...any) {
	l.log.Debug("Key index: " + fmt.Sprintf(format, args...))
}
func (l pebbleLog) Errorf(format string, args ...any) {
	l.log.Warn("Key index: " + fmt.Sprintf(format, args...))
}

// Fatalf must not return.
func (pebbleLog) Fatalf(format string, args ...any) {
	panic("the key index is damaged; remove key_index.directory: " + fmt.Sprintf(format, args...))
}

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
			for value := it.Value(); len(value) > 0; {
				file, a := binary.Uvarint(value)
				position, b := binary.Uvarint(value[max(a, 0):])
				if a <= 0 || b <= 0 {
					return errors.Join(errors.New("an entry is damaged"), it.Close())
				}
				hits[n] = append(hits[n], hit{i, place{FileID(file), uint32(position)}})
				value = value[a+b:]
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
