package keyorder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// Only a property names the files, so other engines' sweeps take them for orphans. A process that has read them
// writes them anew. One that has not does without them, unless the store is Strict.

const (
	// checkPeriod is how often a commit looks whether the files are still there.
	checkPeriod = 5 * time.Minute
	// renewAge is when files are written anew in a table bucket, whose sweep can be set to take those a day old.
	renewAge = 12 * time.Hour
	// rewriteEntries bounds the memory of a rewrite, which sorts one file's entries at a time.
	rewriteEntries = 1 << 20
)

func isLoss(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errCorrupt) }

func movedOn(view *commit.View) error {
	return fmt.Errorf("%w: the order of the keys of %s has moved on", fault.ErrConflict, view.Name)
}

// doWithout returns nil if the store goes on without a file that it has failed to read. The lock is held.
func (s *Store) doWithout(ctx context.Context, view *commit.View, f file, err error) error {
	if !isLoss(err) {
		return err
	}
	// Another process may have merged the file since the view was read.
	now, loadErr := commit.Load(ctx, s.Catalog, view.Name)
	switch {
	case loadErr != nil:
		return loadErr
	case now.Properties[Property] != view.Properties[Property]:
		return movedOn(view)
	case s.Strict.Load():
		return damaged(view, err)
	}
	if len(s.lost) == 0 && s.OnLost != nil {
		s.OnLost(err)
	}
	s.lost = append(s.lost, f)
	return nil
}

// needsRewrite reports whether some of a record's files are lost, or soon will be, and the store can replace them.
func (s *Store) needsRewrite(ctx context.Context, base *commit.View, r record) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holds(base.Metadata.TableUUID(), r) {
		return false
	}
	now := s.now()
	if now.Sub(s.checked) >= checkPeriod {
		s.checked = now
		for _, f := range r.Files {
			if _, closer, err := open(ctx, base.Store, f); err == nil {
				_ = closer.Close() // Nothing was written.
			} else if isLoss(err) {
				s.lost = append(s.lost, f)
			}
		}
	}
	s.lost = slices.DeleteFunc(s.lost, func(f file) bool { return !slices.Contains(r.Files, f) })
	return len(s.lost) > 0 || base.ServerCleans && len(r.Files) > 0 && now.Sub(time.Unix(r.Files[0].Written, 0)) >= renewAge
}

// rewrite stores all that the store knows, and some new entries, in files that replace those of a record.
func (s *Store) rewrite(ctx context.Context, base *commit.View, r record, entries map[string]string) (files []file, err error) {
	piece := map[string]string{}
	flush := func() {
		if err == nil {
			var f file
			f, err = merge(ctx, base, nil, piece, nil)
			files = append(files, f)
		}
		clear(piece)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holds(base.Metadata.TableUUID(), r) {
		return nil, movedOn(base)
	}
	readErr := s.values.Each("", func(key, value string) {
		piece[key] = value
		if len(piece) == rewriteEntries {
			flush()
		}
	})
	if readErr != nil {
		s.values = nil
		return nil, readErr
	}
	maps.Copy(piece, entries)
	flush()
	return files, err
}
