package ddlplan

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

var types = map[string]iceberg.Type{"": iceberg.PrimitiveTypes.Int32, "long": iceberg.PrimitiveTypes.Int64, "string": iceberg.PrimitiveTypes.String}

// shape reads "table column column:type ...". A star marks a column of the key.
func shape(text string) *change.Shape {
	words := strings.Fields(text)
	s := &change.Shape{Table: change.Table{Server: "p", Database: "shop", Name: words[0]}}
	for _, word := range words[1:] {
		column, key := strings.CutPrefix(word, "*")
		name, typ, _ := strings.Cut(column, ":")
		if s.Fields = append(s.Fields, change.Field{Name: name, Type: types[typ]}); key {
			s.Key = append(s.Key, name)
		}
	}
	return s
}

// target is an upsert table, unless told otherwise, whose metadata takes each edit, and which has rows of every source that was opened.
type target struct {
	Table
	t      *testing.T
	seq    uint64
	stream *change.Stream
	stored map[string]any
}

func newTarget(t *testing.T, columns string, settings config.Settings, sources ...string) *target {
	var fields []iceberg.NestedField
	var key []int
	s := shape("lake " + columns)
	for i, f := range s.Fields {
		required := slices.Contains(s.Key, f.Name)
		if fields = append(fields, iceberg.NestedField{ID: i + 1, Name: f.Name, Type: f.Type, Required: required}); required {
			key = append(key, i+1)
		}
	}
	meta, err := table.NewMetadata(iceberg.NewSchemaWithIdentifiers(0, key, fields...), iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "/t", nil)
	require.NoError(t, err)
	settings.Mode = cmp.Or(settings.Mode, config.Upsert)
	g := &target{t: t, stream: &change.Stream{Generation: "g"}, stored: map[string]any{}}
	g.Table = Table{Table: &lake.Table{Name: lake.Name{Namespace: "lake", Table: "t"}, Metadata: meta}, Settings: &settings, Empty: true}
	for _, source := range sources {
		g.commit(g.Open(g.stream, 0, shape(source)))
		g.store(source)
	}
	g.Empty = false
	return g
}

// store records, as the ledger does, that a source has committed a row.
func (g *target) store(source string) {
	g.stored[shape(source).Table.Qualified()] = map[string]bool{"stored": true}
	text, err := json.Marshal(map[string]any{"streams": g.stored})
	g.commit(Outcome{Edit: Edit{Set: iceberg.Properties{owners.StreamsPrefix + "p": string(text)}}}, err)
}

func (g *target) commit(o Outcome, err error) Outcome {
	g.t.Helper()
	require.NoError(g.t, err)
	b, err := table.MetadataBuilderFromBase(g.Metadata, "")
	require.NoError(g.t, err)
	if o.Schema != nil {
		require.NoError(g.t, b.AddSchema(iceberg.NewSchemaWithIdentifiers(len(g.Metadata.Schemas()), o.Schema.IdentifierFieldIDs, o.Schema.Fields()...)))
		require.NoError(g.t, b.SetCurrentSchemaID(-1))
	}
	require.NoError(g.t, b.SetProperties(maps.Clone(o.Set)))
	g.Metadata, err = b.Build()
	require.NoError(g.t, err)
	return o
}

func (g *target) next(c change.SchemaChange) change.Alteration {
	g.seq++
	return change.Alteration{SchemaChange: c, Stream: g.stream, Seq: g.seq, CanReload: true}
}

// ddl makes a change from two shapes, either of which may be empty, and from pairs of renamed columns.
func ddl(before, after string, renamed ...string) change.SchemaChange {
	c := change.SchemaChange{Renamed: map[string]string{}}
	if before != "" {
		c.Old = shape(before)
	}
	if after != "" {
		c.New = shape(after)
	}
	for pair := range slices.Chunk(renamed, 2) {
		c.Renamed[pair[0]] = pair[1]
	}
	return c
}

func (g *target) alter(c change.SchemaChange) Outcome {
	g.t.Helper()
	return g.commit(g.Alter(g.next(c), false))
}

func (g *target) refuses(c change.SchemaChange, text string) {
	g.t.Helper()
	_, err := g.Alter(g.next(c), false)
	require.True(g.t, fault.IsRefusal(err), err)
	require.ErrorContains(g.t, err, text)
}

// has requires the table's columns, spelled as for shape, and their field ids.
func (g *target) has(columns string, ids ...int) {
	g.t.Helper()
	var words []string
	var got []int
	s := g.Metadata.CurrentSchema()
	for _, f := range s.Fields() {
		word := strings.TrimSuffix(f.Name+":"+f.Type.String(), ":int")
		if slices.Contains(s.IdentifierFieldIDs, f.ID) {
			word = "*" + word
		}
		require.Equal(g.t, word[0] == '*', f.Required, f.Name)
		words, got = append(words, word), append(got, f.ID)
	}
	require.Equal(g.t, columns, strings.Join(words, " "))
	require.Equal(g.t, ids, got)
}

func (g *target) aliases(source string) map[string]int {
	aliases, err := owners.Aliases(g.Metadata, []*change.Shape{shape(source)})
	require.NoError(g.t, err)
	return aliases[shape(source).Table]
}
