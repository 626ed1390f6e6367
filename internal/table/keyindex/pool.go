package keyindex

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pool holds the indexes of one output within a memory budget, and keeps the rest of them in a Pebble
// database. That is opened only once it is needed.
type Pool struct {
	// Directory has a numbered folder for each process that uses it at one time.
	Directory string
	// Memory is the budget in bytes.
	Memory int64
	Log    *slog.Logger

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
func (k *Pool) over(size int64) bool {
	limit := int64(float64(k.Memory) * heapShare)
	return k.used.Load() > limit && size*4*k.indexes.Load() >= limit
}

// exists reports whether anything may have been saved.
func (k *Pool) exists() bool {
	_, err := os.Stat(k.Directory)
	return err == nil
}

func (k *Pool) open() (*pebble.DB, error) {
	const maxProcesses = 256
	k.mu.Lock()
	defer k.mu.Unlock()
	var err error
	for n := 0; k.lock == nil && n < maxProcesses; n++ {
		k.folder = filepath.Join(k.Directory, strconv.Itoa(n))
		if err := os.MkdirAll(k.folder, 0o700); err != nil {
			return nil, k.fault(err)
		}
		k.lock, err = pebble.LockDirectory(k.folder, vfs.Default)
	}
	if k.db == nil && err == nil {
		if err = k.start(); err != nil {
			k.Log.Warn(fmt.Sprintf("The saved key index in %s cannot be opened, and is made anew: %v", k.folder, err))
			err = errors.Join(os.RemoveAll(k.database()), k.start())
		}
	}
	return k.db, k.fault(err)
}

func (k *Pool) database() string { return filepath.Join(k.folder, "db") }

// scratch holds the files that are being written for the database.
func (k *Pool) scratch() string { return filepath.Join(k.folder, "scratch") }

func (k *Pool) start() (err error) {
	k.files = stoppableFS{FS: vfs.Default}
	o := &pebble.Options{
		FormatMajorVersion: pebble.FormatVirtualSSTables, CacheSize: max(int64(float64(k.Memory)*cacheShare), 8<<20),
		Logger: pebbleLog{k.Log},
		// Pebble's default has a watcher of slow disks, whose goroutine outlives an Open that fails.
		FS: &k.files,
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
	if err := errors.Join(os.RemoveAll(k.scratch()), os.Mkdir(k.scratch(), 0o700)); err != nil {
		return err
	}
	k.options = o
	k.db, err = pebble.Open(k.database(), o)
	return err
}

func (k *Pool) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the key index in %s: %w; make room there, or set another key_index.directory", k.Directory, err)
}

// Close closes the database. No index may be used after it.
func (k *Pool) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	var err error
	if k.db != nil {
		k.files.stopping.Store(true)
		err = k.db.Close()
	}
	if k.lock != nil {
		err = errors.Join(err, k.lock.Close())
	}
	k.db, k.lock = nil, nil
	return k.fault(err)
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
