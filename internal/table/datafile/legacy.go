package datafile

import (
	"context"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// addLegacyAnnotations gives each time and timestamp the converted type that goes with its logical type, and reports
// whether any lacked it. Parquet requires both, but the library leaves it off values that have no zone. Presto reads
// only the converted type, and without it takes microseconds for milliseconds.
func addLegacyAnnotations(footer *metadata.FileMetaData) (added bool) {
	for _, element := range footer.GetSchema() {
		switch logical := element.LogicalType; {
		case logical == nil || element.IsSetConvertedType():
		case logical.IsSetTIME() && logical.TIME.Unit.IsSetMICROS():
			setConvertedType(&element.ConvertedType, schema.ConvertedTypes.TimeMicros)
			added = true
		case logical.IsSetTIMESTAMP() && logical.TIMESTAMP.Unit.IsSetMICROS():
			setConvertedType(&element.ConvertedType, schema.ConvertedTypes.TimestampMicros)
			added = true
		}
	}
	return added
}

// setConvertedType is generic because the field's type is internal to the Parquet library.
func setConvertedType[T ~int64](field **T, value schema.ConvertedType) {
	converted := T(value)
	*field = &converted
}

// Outdated reports whether a Parquet file is written in a way that older engines cannot read, and that a rewrite
// would mend: its times lack the legacy annotation, or it is in LZ4_RAW although the table does not ask for that.
func Outdated(ctx context.Context, t *lake.Table, f *File) (outdated bool, err error) {
	wanted, err := Codec(t.Metadata.Properties())
	if err != nil {
		return false, err
	}
	err = withFile(ctx, t, f, func(raw *file.Reader) error {
		footer := raw.MetaData()
		outdated = addLegacyAnnotations(footer) || (wanted != compress.Codecs.Lz4Raw && usesRawLZ4(footer))
		return nil
	})
	return outdated, err
}

func usesRawLZ4(footer *metadata.FileMetaData) bool {
	for _, group := range footer.GetRowGroups() {
		for _, chunk := range group.Columns {
			if compress.Compression(chunk.MetaData.Codec) == compress.Codecs.Lz4Raw {
				return true
			}
		}
	}
	return false
}
