// Package keyorder keeps, beside a table, where each key's last change stands in its order. Rows cannot hold that:
// a deleted key has none, and the order may come from a message's metadata.
//
// It is a map of strings that changes in the table's commits. Each commit adds a sorted file, and files of like size
// are merged. A process reads them all once, and then only those that other processes add.
package keyorder

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
)

// maxFiles is how many files a table may have before some are merged.
const maxFiles = 12

// Store is one table's map. It is safe for concurrent use. No key or value may be empty.
type Store struct {
	Catalog commit.Catalog
	// Pool takes the keys beyond the InMemory latest.
	Pool     *keyindex.Pool
	InMemory int
	// Strict makes a lost file an error. Otherwise OnLost, if set, is told, and that file's keys are forgotten.
	Strict atomic.Bool
	OnLost func(error)
	// Outdated, if set, returns a test for the entries that a merge of all files leaves out. Both may call Get.
	Outdated func() func(key, value string) bool

	mu     sync.Mutex
	values *keyindex.Values
	// read is what values holds, for the table with the UUID table.
	read     record
	table    uuid.UUID
	revision uint64
	// lost holds the files that are known to be lost or damaged, and checked is when all were last looked for.
	lost    []file
	checked time.Time
	clock   func() time.Time
}

func (s *Store) now() time.Time {
	if s.clock == nil {
		return time.Now()
	}
	return s.clock()
}

// Sync brings the store up to the committer's version of the table. It returns a number that stays the same for as
// long as only Landed changes the store.
func (s *Store) Sync(ctx context.Context, committer *commit.Committer) (revision uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The view is taken under the lock, so that it is never older than what has been read.
	view := committer.View()
	s.clock = committer.Clock
	if err := s.catchUp(ctx, view); err != nil {
		return 0, err
	}
	return s.revision, s.values.Trim(ctx)
}

func (s *Store) catchUp(ctx context.Context, view *commit.View) error {
	now, err := recordOf(view)
	if err != nil {
		return err
	}
	if s.values == nil || s.table != view.Metadata.TableUUID() || s.read.ID != now.ID {
		s.values = keyindex.NewValues(s.Pool, view, s.InMemory)
		s.table, s.read, s.checked = view.Metadata.TableUUID(), record{ID: now.ID}, s.now()
		s.revision++
	}
	known := 0
	for known < min(len(now.Files), len(s.read.Files)) && now.Files[known] == s.read.Files[known] {
		known++
	}
	for _, f := range now.Files[known:] {
		if slices.Contains(s.lost, f) && !s.Strict.Load() {
			continue
		}
		s.revision++
		readErr := s.absorb(ctx, view, f)
		if errors.Is(readErr, errCorrupt) {
			s.values = nil // Some of its entries may have been taken in.
		}
		if err := s.doWithout(ctx, view, f, readErr); err != nil {
			return err
		}
		if s.values == nil {
			return s.catchUp(ctx, view)
		}
	}
	s.read = now
	return nil
}

// holds reports whether the store's values are those of a table's record. The lock is held.
func (s *Store) holds(table uuid.UUID, r record) bool {
	return s.values != nil && s.table == table && s.read.ID == r.ID && slices.Equal(s.read.Files, r.Files)
}

func (s *Store) absorb(ctx context.Context, view *commit.View, f file) error {
	entries, closer, err := open(ctx, view.Store, f)
	if err != nil {
		return err
	}
	defer closer.Close()
	return entries.each(func(key, value string) error {
		s.values.Set(key, value)
		return s.values.Trim(ctx)
	})
}

// Get returns a key's value as of the last Sync or Landed, or "" if it has none.
func (s *Store) Get(key string) (value string, err error) {
	err = s.use(func(values *keyindex.Values) error {
		value, err = values.Get(key)
		return err
	})
	return value, err
}

// Each calls visit once with each key that starts with prefix. It must not call the store.
func (s *Store) Each(prefix string, visit func(key, value string)) error {
	return s.use(func(values *keyindex.Values) error { return values.Each(prefix, visit) })
}

// use drops the local copy if it cannot be read, so that the next Sync makes it anew.
func (s *Store) use(read func(*keyindex.Values) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		return errors.New("the order of the keys is being read again")
	}
	err := read(s.values)
	if err != nil {
		s.values = nil
	}
	return err
}

// InUse reports whether a table has recorded any order.
func InUse(view *commit.View) bool { return view.Properties[Property] != "" }

// Update is what one attempt at a commit does to a store.
type Update struct {
	before, after record
	entries       map[string]string
}

// Write stores entries in a file, and has a commit on base record it.
func (s *Store) Write(ctx context.Context, base *commit.View, entries map[string]string, c *commit.Change) (*Update, error) {
	before, err := recordOf(base)
	if err != nil {
		return nil, err
	}
	after := record{Version: version, Table: base.Metadata.TableUUID(), ID: before.ID}
	if after.ID == uuid.Nil {
		after.ID = uuid.New()
	}
	kept, added, err := s.writeFiles(ctx, base, before, entries)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	for i := range added {
		added[i].Written = s.now().Unix()
	}
	s.mu.Unlock()
	after.Files = slices.Concat(before.Files[:kept], added)
	text, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	if c.Properties == nil {
		c.Properties = iceberg.Properties{}
	}
	c.Properties[Property] = string(text)
	c.Amends = Property
	c.Scratch = append(c.Scratch, paths(added)...)
	c.Obsolete = append(c.Obsolete, paths(before.Files[kept:])...)
	return &Update{before, after, entries}, nil
}

// writeFiles returns how many of a record's files stay, and those that follow them.
func (s *Store) writeFiles(ctx context.Context, base *commit.View, r record, entries map[string]string) (kept int, added []file, err error) {
	if !s.needsRewrite(ctx, base, r) {
		kept = keep(r.Files, int64(len(entries)))
		var outdated func(key, value string) bool
		// To leave an entry out of any other merge would uncover an earlier file's.
		if kept == 0 && len(r.Files) > 0 && s.Outdated != nil {
			outdated = s.Outdated()
		}
		if f, err := merge(ctx, base, r.Files[kept:], entries, outdated); !isLoss(err) {
			return kept, []file{f}, err
		}
	}
	added, err = s.rewrite(ctx, base, r, entries)
	return 0, added, err
}

// keep returns how many of the oldest files are not merged with some new entries. A file joins a merge once the later
// ones add up to half its size, so an entry is rewritten only a few times for each doubling of the table.
func keep(files []file, entries int64) int {
	kept := len(files)
	if kept < maxFiles {
		return kept
	}
	for kept == len(files) || kept > 0 && files[kept-1].Entries <= 2*entries {
		kept--
		entries += files[kept].Entries
	}
	return kept
}

func merge(ctx context.Context, base *commit.View, files []file, entries map[string]string, leaveOut func(key, value string) bool) (file, error) {
	var cursors []cursor
	for _, f := range files {
		c, closer, err := open(ctx, base.Store, f)
		if err != nil {
			return file{}, err
		}
		defer closer.Close()
		cursors = append(cursors, c)
	}
	return write(ctx, base.Store, base.MetadataPath(newFileName()), merged(append(cursors, sorted(entries))).without(leaveOut))
}

// Landed takes in an update whose commit has landed, which spares the next Sync reading its file.
func (s *Store) Landed(u *Update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holds(u.after.Table, u.before) {
		return
	}
	for key, value := range u.entries {
		s.values.Set(key, value)
	}
	s.read = u.after
}

// Property is the table property that lists the files. It is set in the commit of the rows that they describe.
const Property = "dlc-connect.order"

// version covers the property, the files, and the keys and values that the sink puts in them.
const version = 1

// FilePattern matches the files' names. Spark's sweep of orphans passes over names that start with an underscore,
// and table buckets take any that end in .stats.
const FilePattern = `_order-[0-9a-f-]{36}\.stats`

func newFileName() string { return "_order-" + uuid.NewString() + ".stats" }

type record struct {
	Version int `json:"version"`
	// Table is the table's UUID. A copy of a table has its properties, but no right to its files.
	Table uuid.UUID `json:"table"`
	// ID changes when the property is unset and set again.
	ID uuid.UUID `json:"id"`
	// Files is oldest first. A later file's entry replaces an earlier one's.
	Files []file `json:"files"`
}

type file struct {
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	Entries int64  `json:"entries"`
	// Written is in seconds since 1970.
	Written int64 `json:"written"`
}

// recordOf returns the zero record for a table that has none.
func recordOf(view *commit.View) (record, error) {
	text := view.Properties[Property]
	if text == "" {
		return record{}, nil
	}
	var r record
	err := json.Unmarshal([]byte(text), &r)
	switch {
	case r.Version > version:
		return record{}, fault.Refuse("table %s: a newer dlc-connect has recorded the order of its keys, in format version %d: upgrade this one", view.Name, r.Version)
	case err != nil:
		return record{}, damaged(view, err)
	case r.Table != view.Metadata.TableUUID():
		return record{}, nil
	}
	return r, nil
}

// Forget returns the statement that makes a table forget the order of its keys.
func Forget(name lake.Name) string {
	return "ALTER TABLE " + schema.SQLName(name) + " UNSET TBLPROPERTIES ('" + Property + "')"
}

func damaged(view *commit.View, err error) error {
	return fault.Refuse("table %s: its record of the order of its keys cannot be read (%w): restore it, or run %s and accept that "+
		"a change from before then may replace a newer one", view.Name, err, Forget(view.Name))
}

// Adopt has a commit on base give it the map of another table in its folder, if that has one. It returns the map's files.
func Adopt(base, other *commit.View, c *commit.Change) ([]string, error) {
	r, err := recordOf(other)
	if err != nil || len(r.Files) == 0 {
		return nil, err
	}
	old, err := Files(base)
	if err != nil {
		return nil, err
	}
	r.Table = base.Metadata.TableUUID()
	text, err := json.Marshal(r)
	c.Properties[Property] = string(text)
	c.Obsolete = slices.Concat(c.Obsolete, old)
	return paths(r.Files), err
}

// Files returns the paths of the files that a table needs.
func Files(view *commit.View) ([]string, error) {
	r, err := recordOf(view)
	return paths(r.Files), err
}

func paths(files []file) []string {
	all := make([]string, len(files))
	for i, f := range files {
		all[i] = f.Path
	}
	return all
}
