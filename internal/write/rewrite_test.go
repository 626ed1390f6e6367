package write_test

import (
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

func TestADefaultReachesRowsThatAnotherProcessStoresMeanwhile(t *testing.T) {
	s := upsertBy("id")
	s.SourceColumn = "s"
	source := &change.Shape{Table: change.Table{Database: "shop", Name: "t"}}
	other := newWriter(t, s)
	other.write(from(source, put(`{"id":1}`)))
	w := other.stalledBy(func() { other.write(from(source, put(`{"id":2}`))) })

	ddl := from(source, put(""))
	ddl.Changes[0].Op = change.Alter
	ddl.Changes[0].Statement = &change.Statement{
		Filled: []string{"x"}, Constants: map[string]string{"x": "5"}, Defined: []change.Field{{Name: "x", Type: iceberg.PrimitiveTypes.Int32}},
	}
	w.write(ddl)
	w.requireRows(`{"id":1,"s":"shop.t","x":5}`, `{"id":2,"s":"shop.t","x":5}`)
}
