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

	// used is the memory of all indexes in bytes, and indexes counts those that use any.
	used, indexes atomic.Int64
	// usedByRuns is not part of used.
	usedByRuns atomic.Int64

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
const heapShare, runShare, cacheShare = 0.4, 0.1, 0.15

// over reports whether an index of the given size is to spill. Small ones never need to, since together they
// can add only a quarter to the budget.
func (p *Pool) over(size int64) bool {
	limit := int64(float64(p.Memory) * heapShare)
	return p.used.Load() > limit && size*4*p.indexes.Load() >= limit
}

func (p *Pool) hasRoomForRuns(size int64) bool {
	return p == nil || float64(p.usedByRuns.Load()+size) <= float64(p.Memory)*runShare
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
