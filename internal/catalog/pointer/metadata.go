package pointer

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

const (
	plainSuffix = ".metadata.json"
	gzipSuffix  = ".gz.metadata.json"
)

// ReadMetadata reads a metadata file, which may be compressed.
func ReadMetadata(ctx context.Context, store lake.Store, location string) (table.Metadata, error) {
	data, err := store.Get(ctx, location)
	if err != nil {
		return nil, err
	}
	var r io.Reader = bytes.NewReader(data)
	if strings.HasSuffix(location, gzipSuffix) || strings.HasSuffix(location, ".gz") {
		r, err = gzip.NewReader(r)
		if err != nil {
			return nil, fault.Refuse("read table metadata %s: %w", location, err)
		}
	}
	meta, err := table.ParseMetadata(r)
	if err != nil {
		return nil, fault.Refuse("read table metadata %s: %w", location, err)
	}
	return meta, nil
}

// write stores meta in a new metadata file, and returns the version of the table that it describes.
func write(ctx context.Context, store lake.Store, name lake.Name, meta table.Metadata, version int) (*lake.Table, error) {
	data, err := encodeMetadata(meta)
	if err != nil {
		return nil, fmt.Errorf("encode table metadata: %w", err)
	}
	properties := meta.Properties()
	suffix := plainSuffix
	if strings.EqualFold(properties[table.MetadataCompressionKey], table.MetadataCompressionCodecGzip) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(data) // A bytes.Buffer does not fail.
		_ = w.Close()
		data, suffix = packed.Bytes(), gzipSuffix
	}
	dir := properties.Get(table.WriteMetadataPathKey, lake.Join(meta.Location(), "metadata"))
	location := lake.Join(dir, fmt.Sprintf("%05d-%s%s", version, uuid.NewString(), suffix))
	return &lake.Table{Name: name, Metadata: meta, MetadataLocation: location, Store: store}, store.Put(ctx, location, data)
}

// encodeMetadata adds the fields that iceberg-go leaves out when they are empty. Iceberg's Java library, up to 1.1 at
// least, refuses a table without the first three, and format version 1 requires the last.
func encodeMetadata(meta table.Metadata) ([]byte, error) {
	data, err := json.Marshal(meta)
	if err != nil || meta.Version() > 2 {
		return data, err
	}
	data = bytes.TrimSuffix(data, []byte("}"))
	if len(meta.Properties()) == 0 {
		data = append(data, `,"properties":{}`...)
	}
	if meta.CurrentSnapshot() == nil {
		data = append(data, `,"current-snapshot-id":-1`...)
		if len(meta.Snapshots()) == 0 {
			data = append(data, `,"snapshots":[]`...)
		}
	}
	if meta.Version() == 1 && !bytes.Contains(data, []byte(`"partition-spec":[`)) {
		data = append(data, `,"partition-spec":[]`...)
	}
	return append(data, '}'), nil
}

// nextVersion follows the number that starts a metadata file's name. As in Iceberg's Java library,
// counting starts again after a file that has none.
func nextVersion(location string) int {
	digits, _, _ := strings.Cut(path.Base(location), "-")
	version, err := strconv.Atoi(digits)
	if err != nil {
		return 0
	}
	return version + 1
}

// metadataDirParent is the table's location, unless write.metadata.path has moved its metadata elsewhere.
func metadataDirParent(file string) string {
	return strings.TrimSuffix(strings.TrimSuffix(file, "/"+path.Base(file)), "/metadata")
}
