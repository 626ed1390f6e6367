package datafile_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

func TestTimesHaveBothAnnotationsAtEveryDepth(t *testing.T) {
	record := &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 11, Name: "at", Type: types.Timestamp}}}
	list := &iceberg.ListType{ElementID: 12, Element: types.Time}
	dict := &iceberg.MapType{KeyID: 13, KeyType: types.Timestamp, ValueID: 14, ValueType: types.Time}
	row := `{"a":"13:05:00","b":"2024-02-29T13:05:00","c":"2024-02-29T13:05:00Z","d":{"at":"1969-12-31T23:59:59.5"},` +
		`"e":["00:00:00.000001"],"f":{"2024-02-29T13:05:00":"13:05:00"},"g":1}`
	r, _ := written(t, nil, []string{row}, types.Time, types.Timestamp, types.TimestampTz, record, list, dict, types.Int64)

	type annotations struct {
		legacy string
		utc    bool
	}
	got := map[string]annotations{}
	for _, element := range r.MetaData().FileMetaData.Schema {
		legacy := element.GetConvertedType().String()
		switch logical := element.LogicalType; {
		case logical != nil && logical.IsSetTIME():
			got[element.Name] = annotations{legacy, logical.TIME.IsAdjustedToUTC}
		case logical != nil && logical.IsSetTIMESTAMP():
			got[element.Name] = annotations{legacy, logical.TIMESTAMP.IsAdjustedToUTC}
		case element.Name == "g":
			require.False(t, element.IsSetConvertedType())
		}
	}
	time, timestamp := annotations{"TIME_MICROS", false}, annotations{"TIMESTAMP_MICROS", false}
	require.Equal(t, map[string]annotations{
		"a": time, "b": timestamp, "c": {"TIMESTAMP_MICROS", true},
		"at": timestamp, "element": time, "key": timestamp, "value": time,
	}, got)
}

func TestATableThatAsksForLZ4GetsACodecThatEveryEngineReads(t *testing.T) {
	for asked, want := range map[string]compress.Compression{"LZ4": compress.Codecs.Snappy, "lz4_raw": compress.Codecs.Lz4Raw} {
		r, _ := written(t, iceberg.Properties{"write.parquet.compression-codec": asked}, []string{`{"a":1}`}, types.Int64)
		chunk, _ := chunkOf(t, r, 0)
		require.Equal(t, want, chunk.Compression(), asked)
	}
}

func TestEachFramingOfLZ4PagesIsRead(t *testing.T) {
	raw, err := compress.GetCodec(compress.Codecs.Lz4Raw)
	require.NoError(t, err)
	framed, err := compress.GetCodec(compress.Codecs.Lz4)
	require.NoError(t, err)
	size := func(b []byte) []byte { return binary.BigEndian.AppendUint32(nil, uint32(len(b))) }
	block := func(b []byte) []byte {
		packed := raw.Encode(nil, b)
		return append(size(packed), packed...)
	}
	page := bytes.Repeat([]byte("a page of some length "), 100)
	head, tail := page[:700], page[700:]

	for name, stored := range map[string][]byte{
		"one frame":             slices.Concat(size(page), block(page)),
		"two frames":            slices.Concat(size(head), block(head), size(tail), block(tail)),
		"a frame of two blocks": slices.Concat(size(page), block(head), block(tail)),
		"no frame":              raw.Encode(nil, page),
		"our own":               framed.Encode(nil, page),
	} {
		got, err := compress.Decode(framed, make([]byte, len(page)), stored)
		require.NoError(t, err, name)
		require.Equal(t, page, got, name)

		_, err = compress.Decode(framed, make([]byte, len(page)), stored[:len(stored)-3])
		require.Error(t, err, "%s, cut short", name)
	}
}
