// Package datafile writes and reads the Parquet files of a table: data, position deletes and equality deletes.
//
// To write, Split groups rows by partition and a Maker turns each group into a file. Its Writer encodes each column of
// a row group in a chunk. To read, start with Read. File is what planning needs to know of a stored file.
package datafile

import (
	"github.com/apache/iceberg-go"
)

// File is what a manifest says of a data or delete file, without the column metrics that make up most of it.
type File struct {
	Path       string
	Content    iceberg.ManifestEntryContent
	Format     iceberg.FileFormat
	Size, Rows int64
	// Seq is the data sequence number, which decides what deletes apply.
	Seq         int64
	Partition   Partition
	EqualityIDs []int
	// MinDataPath and MaxDataPath bound the paths that a position delete file names. They may be empty.
	MinDataPath, MaxDataPath string
}

// Describe reduces a manifest's entry to a File.
func Describe(f iceberg.DataFile, seq int64) *File {
	file := &File{
		Path: f.FilePath(), Content: f.ContentType(), Format: f.FileFormat(), Size: f.FileSizeBytes(), Rows: f.Count(),
		Seq: max(seq, 0), Partition: NewPartition(int(f.SpecID()), f.Partition()), EqualityIDs: f.EqualityFieldIDs(),
	}
	if file.Content == iceberg.EntryContentPosDeletes {
		id := PositionColumns[0].ID
		file.MinDataPath, file.MaxDataPath = string(f.LowerBoundValues()[id]), string(f.UpperBoundValues()[id])
	}
	return file
}

// IsData reports whether the file holds rows and not deletes.
func (f *File) IsData() bool { return f.Content == iceberg.EntryContentData }

// MayApplyTo reports whether the delete file f can delete rows of a data file, by the rules of Iceberg's scan planning.
func (f *File) MayApplyTo(data *File) bool {
	if f.Content == iceberg.EntryContentEqDeletes {
		return f.Seq > data.Seq && (f.Partition.Global() || f.Partition.Key == data.Partition.Key)
	}
	return f.Seq >= data.Seq && f.Partition.Key == data.Partition.Key &&
		data.Path >= f.MinDataPath && (f.MaxDataPath == "" || data.Path <= f.MaxDataPath)
}
