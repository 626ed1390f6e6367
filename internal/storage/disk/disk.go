// Package disk keeps tables' files on the local file system.
package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Store is a lake.Store for file: URIs and absolute paths. A file appears whole or not at all.
type Store struct{}

// URI returns the location of an absolute path.
func URI(path string) string { return "file://" + filepath.ToSlash(path) }

// Holds reports whether a location is on the local file system.
func Holds(uri string) bool { return strings.HasPrefix(uri, "file:") || strings.HasPrefix(uri, "/") }

// Path returns the file that a location names. Like Hadoop and PyIceberg, it decodes no percent signs.
func Path(uri string) (string, error) {
	path, ok := strings.CutPrefix(uri, "file://")
	if !ok {
		path = strings.TrimPrefix(uri, "file:")
	}
	if !strings.HasPrefix(path, "/") {
		return "", fault.Refuse("%s is not an absolute local path: local locations look like file:///data/warehouse", uri)
	}
	return filepath.Clean(path), nil
}

// Put implements lake.Store.
func (s Store) Put(ctx context.Context, uri string, data []byte) error {
	w, err := s.Create(ctx, uri)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

// Create implements lake.Store.
func (Store) Create(_ context.Context, uri string) (lake.Upload, error) {
	path, err := Path(uri)
	if err != nil {
		return nil, err
	}
	w, err := newUpload(path)
	if err != nil {
		return nil, classify(err)
	}
	return w, nil
}

// Get implements lake.Store.
func (Store) Get(_ context.Context, uri string) ([]byte, error) {
	path, err := Path(uri)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	return data, classify(err)
}

// Open implements lake.Store.
func (Store) Open(_ context.Context, uri string, _ int64) (lake.File, error) {
	path, err := Path(uri)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, classify(err)
	}
	return f, nil
}

// Remove implements lake.Store.
func (Store) Remove(_ context.Context, uris ...string) error {
	var errs []error
	for _, uri := range uris {
		path, err := Path(uri)
		if err == nil {
			err = os.Remove(path)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, classify(err))
		}
	}
	return errors.Join(errs...)
}

// List implements lake.Store.
func (Store) List(ctx context.Context, dir string, visit func(lake.Object) error) error {
	root, err := Path(dir)
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && entry.Type().IsRegular() {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return classify(err)
		case info == nil:
			return ctx.Err()
		}
		return visit(lake.Object{URI: lake.Join(dir, path), Size: info.Size(), Modified: info.ModTime()})
	})
}

func classify(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fault.Refuse("%w: give this user access to the warehouse", err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w: free space on the warehouse's disk", err)
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w: mount the warehouse for writing", err)
	}
	return err
}
