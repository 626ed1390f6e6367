package keyindex

import (
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// FileID is an index's number for a data file. It is never used twice.
type FileID uint32

// final is a flag in a place's file. It says that the place supersedes whatever the disk holds for its key.
const final FileID = 1 << 31

// place is where a row is stored.
type place struct {
	file     FileID
	position uint32
}

type indexedFile struct {
	*datafile.File
	// deleted holds the positions that another writer has deleted since the file was read.
	deleted *roaring.Bitmap
}

// dataFiles holds the data files that an index has read. Rows are never looked for to be dropped from an index.
// A place just stops being live, when its file is removed here or its position is marked as deleted.
type dataFiles struct {
	byID   map[FileID]*indexedFile
	byPath map[string]FileID
	lastID FileID
}

func (d *dataFiles) add(f *datafile.File) FileID {
	d.lastID++
	d.byID[d.lastID] = &indexedFile{File: f}
	d.byPath[f.Path] = d.lastID
	return d.lastID
}

// at returns the file with a path, or nil.
func (d *dataFiles) at(path string) *indexedFile { return d.byID[d.byPath[path]] }

// live returns a place's file, or nil if its row is gone.
func (d *dataFiles) live(p place) *indexedFile {
	f := d.byID[p.file&^final]
	if f == nil || f.deleted != nil && f.deleted.Contains(p.position) {
		return nil
	}
	return f
}
