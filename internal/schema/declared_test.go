package schema

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
)

func TestTypeAfterASourceChangesIt(t *testing.T) {
	for _, c := range []struct{ have, source, want string }{
		{"int", "long", "long"},
		{"long", "int", "long"},
		{"float", "double", "double"},
		{"double", "int", "double"},
		{"double", "long", ""},
		{"int", "string", ""},
		{"string", "date", "string"},
		{"string", "binary", ""},
		{"binary", "BINARY(4)", "binary"},
		{"decimal(10,2)", "decimal(12,2)", "decimal(12,2)"},
		{"decimal(10,2)", "decimal(9,1)", "decimal(10,2)"},
		{"decimal(10,2)", "decimal(12,4)", ""},
		{"decimal(20,0)", "long", "decimal(20,0)"},
		{"long", "decimal(20,0)", ""},
		{"timestamp", "timestamptz", ""},
		{"list<int>", "list<long>", "list<long>"},
		{"list<int>", "list<string>", ""},
		{"string", "list<int>", ""},
	} {
		parse := func(text string) config.Column {
			column, err := config.ParseColumn("c", text)
			require.NoError(t, err)
			return column
		}
		got, ok := TypeFor(&config.Settings{}, parse(c.have).Type, change.Field{Name: "c", Type: parse(c.source).Type}, new(int))
		if require.Equal(t, c.want != "", ok, c); ok {
			require.Equal(t, TypeName(parse(c.want).Type), TypeName(got), c)
		}
	}
}
