package format

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

type meta map[string]any

func (m meta) MetaGetMut(key string) (any, bool) {
	value, ok := m[key]
	return value, ok
}

func decodeWith(t testing.TB, opts Options, body string, m meta) []change.Change {
	t.Helper()
	d, err := New(opts)
	require.NoError(t, err)
	return d.Decode(nil, []byte(body), m)
}

// summary prints each change on a line, with its rows as the decoder left them.
func summary(changes []change.Change) string {
	var lines []string
	for _, c := range changes {
		line := fmt.Sprintf("%s %s %s", c.Op, c.Shape.Table.Qualified(), c.Row)
		if c.Before != nil {
			line += " was " + string(c.Before)
		}
		if c.Err != nil {
			line = fmt.Sprintf("bad %s: %s", c.Shape.Table.Qualified(), c.Err)
		}
		lines = append(lines, strings.ReplaceAll(strings.TrimSpace(line), change.Unchanged, "UNCHANGED"))
	}
	return strings.Join(lines, "\n")
}

// example is a message and its summary. A summary that starts with "bad" need only be begun.
type example struct {
	body string
	meta meta
	want string
}

func checkExamples(t *testing.T, opts Options, examples []example) {
	t.Helper()
	for _, e := range examples {
		got := summary(decodeWith(t, opts, e.body, e.meta))
		if strings.HasPrefix(e.want, "bad") {
			got = got[:min(len(got), len(e.want))]
		}
		assert.Equal(t, e.want, got, e.body)
	}
}

// stored converts the column c of a message's one change, and prints its type and value. The column has
// the type that the message states, unless it is given one.
func stored(t *testing.T, changes []change.Change, target change.ColumnType) string {
	t.Helper()
	require.Len(t, changes, 1)
	c := changes[0]
	require.NoError(t, c.Err)
	options := vector.Options{IgnoreUnknown: true, Precisions: map[string]int{"c": target.Precision}}
	if target.Type == nil {
		target.Type = c.Shape.Fields[0].Type
	}
	converter := vector.NewConverter([]iceberg.NestedField{{Name: "c", Type: target.Type}}, options)
	unchanged, err := converter.Append(c.Row, c.Shape, vector.AbsentIsNull)
	switch {
	case err != nil:
		return err.Error()
	case len(unchanged) > 0:
		return "unchanged"
	}
	return fmt.Sprintf("%s %s", target.Type, converter.Batch.Children[0].AppendJSON(nil, 0))
}

// checkValue compares with the result of stored. A wanted text that starts with ! is a part of an error.
func checkValue(t *testing.T, want, got, about string) {
	t.Helper()
	if reason, refused := strings.CutPrefix(want, "!"); refused {
		assert.Contains(t, got, reason, about)
	} else {
		assert.Equal(t, want, got, about)
	}
}

// inserts holds an insert into shop.orders in each format.
var inserts = map[string]string{
	formatRow:      `{"id":1}`,
	formatDebezium: `{"before":null,"after":{"id":1},"source":{"db":"shop","table":"orders"},"op":"c"}`,
	formatCanal:    `{"id":0,"database":"shop","table":"orders","isDdl":false,"type":"INSERT","data":[{"id":1}]}`,
	formatMaxwell:  `{"database":"shop","table":"orders","type":"insert","ts":1709211900,"data":{"id":1}}`,
	formatOGG:      `{"table":"shop.orders","op_type":"I","after":{"id":1}}`,
}

func TestWrongFormatNamesTheRightOne(t *testing.T) {
	for _, configured := range Formats {
		for actual, record := range inserts {
			changes := decodeWith(t, Options{Format: configured}, record+"\n"+record, nil)
			require.Len(t, changes, 2)
			for _, c := range changes {
				if actual == configured {
					assert.NoError(t, c.Err)
				} else {
					assert.ErrorContains(t, c.Err, "`format: "+actual+"`", "%s read as %s", actual, configured)
					assert.Equal(t, record, string(c.Record))
				}
			}
		}
	}
	assert.NoError(t, decodeWith(t, Options{Format: formatRow, KeepEnvelopes: true}, inserts[formatDebezium], nil)[0].Err)
}

func TestEveryFormatReadsFilesAsPeopleSaveThem(t *testing.T) {
	for format, record := range inserts {
		clean := summary(decodeWith(t, Options{Format: format}, record+"\n"+record, nil))
		for _, body := range []string{"\ufeff" + record + "\r\n\r\n " + record + "\r\n", "[\n" + record + ",\n" + record + "\n]"} {
			assert.Equal(t, clean, summary(decodeWith(t, Options{Format: format}, body, nil)), body)
		}
		assert.Empty(t, decodeWith(t, Options{Format: format}, " \r\n", nil), format)
	}
}

func TestBrokenRecordSparesItsNeighbours(t *testing.T) {
	for _, format := range Formats[1:] {
		record := inserts[format]
		changes := decodeWith(t, Options{Format: format}, record+"\n"+record[:len(record)-4]+"\n"+record, nil)
		require.Len(t, changes, 3, format)
		assert.ErrorContains(t, changes[1].Err, "not valid JSON", format)
		assert.Equal(t, "insert shop.orders {\"id\":1}", summary(changes[2:]), format)
		assert.Same(t, changes[0].Shape, changes[2].Shape, format)
	}
}

func TestMessagesThatAreNotJSONText(t *testing.T) {
	checkExamples(t, Options{Format: formatDebezium}, []example{
		{"\xff\xfe{\x00}\x00", nil, "bad : the message is UTF-16"},
		{"\x1f\x8b\x08\x00", nil, "bad : the message is compressed with gzip"},
		{"\x00\x00\x00\x00\x07\x02", meta{"table": "t"}, "bad t: the message looks like Avro"},
		{"id,name", nil, "bad : a record must be a JSON object"},
	})
}

func TestMessageSizeLimit(t *testing.T) {
	d, err := New(Options{Format: formatRow})
	require.NoError(t, err)
	assert.ErrorContains(t, d.Decode(nil, make([]byte, MaxMessage+1), nil)[0].Err, "the limit is 256 MiB")
}

func TestShapesInUseOutliveThoseOfTablesLongGone(t *testing.T) {
	var s shapes
	busy := s.named(change.Table{Name: "busy"})
	for i := range 3 * generationShapes {
		s.named(change.Table{Name: fmt.Sprint(i)})
		if i%1000 == 0 {
			require.Same(t, busy, s.named(change.Table{Name: "busy"}))
		}
	}
	assert.LessOrEqual(t, len(s.young)+len(s.old), 2*generationShapes)
}

func TestReplayableRepeatsOneRowOfACanalMessage(t *testing.T) {
	const record = `{"data":[{"id":12},{"id":1}],"database":"d","isDdl":false,"old":[{"id":13},{"id":2}],"table":"t","type":"UPDATE"}`
	for _, opts := range []Options{{Format: formatCanal}, {Format: formatCanal, Audit: Audit{Enabled: true}}, {Format: formatCanal, Audit: Audit{Enabled: true, OldRows: true}}} {
		for _, c := range decodeWith(t, opts, record, nil) {
			kept := map[string]string{}
			KeepHalf(kept, c)
			again := decodeWith(t, opts, string(Replayable(c)), meta{halfKey: kept[halfKey]})
			assert.Equal(t, summary([]change.Change{c}), summary(again))
		}
	}
	for format, record := range inserts {
		assert.True(t, bytes.Equal([]byte(record), Replayable(decodeWith(t, Options{Format: format}, record, nil)[0])), format)
	}
}
