package disk

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// upload writes beside its target and renames, so that writing a file again never exposes part of it.
type upload struct {
	file *os.File
	path string
}

func newUpload(path string) (*upload, error) {
	dir := filepath.Dir(path)
	if err := MakeDir(dir); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, rand.Text()+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return &upload{file: file, path: path}, nil
}

func (u *upload) Write(p []byte) (int, error) {
	n, err := u.file.Write(p)
	return n, classify(err)
}

func (u *upload) Close() error {
	err := errors.Join(u.file.Sync(), u.file.Close())
	if err == nil {
		err = os.Rename(u.file.Name(), u.path)
	}
	if err != nil {
		u.Abort()
		return classify(err)
	}
	return syncDir(filepath.Dir(u.path))
}

func (u *upload) Abort() {
	_ = u.file.Close()
	_ = os.Remove(u.file.Name())
}

// making keeps one writer from using a directory that another has made but not yet synced.
var making sync.Mutex

// MakeDir creates a directory and its parents so that they outlast a power cut.
func MakeDir(dir string) error {
	making.Lock()
	defer making.Unlock()
	return makeDir(dir)
}

func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
