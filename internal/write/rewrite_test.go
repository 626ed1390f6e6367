package write_test

import (
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

func TestADefaultReachesRowsThatAnotherProcessStoresMeanwhile(t *testing.T) {
	s := upsertBy("id")
	s.SourceColumn = "s"
	source := &change.Shape{Table: change.Table{Database: "shop", Name: "t"}}
	other := newWriter(t, s)
	other.write(from(source, put(`{"id":1}`)))
	w := other.stalledBy(func() { other.write(from(source, put(`{"id":2}`))) })

	w.write(from(source, addsX()))
	w.requireRows(`{"id":1,"s":"shop.t","x":5}`, `{"id":2,"s":"shop.t","x":5}`)
}

var whole = &change.Shape{Whole: true}

func alter(s change.Statement) write.Part {
	p := msg(change.Alter, "")
	p.Changes[0].Statement = &s
	return p
}

func addsX() write.Part {
	return alter(change.Statement{
		Filled: []string{"x"}, Constants: map[string]string{"x": "5"}, Defined: []change.Field{{Name: "x", Type: iceberg.PrimitiveTypes.Int32}},
	})
}

func TestADefaultReachesRowsThatComeAfterItsStatement(t *testing.T) {
	w := newWriter(t, upsertBy("id"))
	w.write(put(`{"id":1}`), addsX())
	w = w.restart()
	w.write(from(whole, put(`{"id":2}`)), from(whole, put(`{"id":3,"x":null}`)), from(whole, put(`{"id":4,"x":7}`)), put(`{"id":5}`))
	w.write(from(&change.Shape{Whole: true, Partial: true}, update(`{"id":4}`)))
	w.requireRows(`{"id":1,"x":5}`, `{"id":2,"x":5}`, `{"id":3,"x":null}`, `{"id":4,"x":7}`, `{"id":5,"x":null}`)
}

func TestADefaultReachesRowsThatWereStagedBeforeItsStatement(t *testing.T) {
	other := newWriter(t, upsertBy("id"))
	other.write(put(`{"id":1}`))
	w := other.stalledBy(func() { other.write(addsX()) })
	w.write(from(whole, put(`{"id":2}`)))
	w.requireRows(`{"id":1,"x":5}`, `{"id":2,"x":5}`)
}

func TestADefaultFollowsItsColumn(t *testing.T) {
	s := upsertBy("id")
	s.Changes = config.Policies{config.DropColumn: config.Log}
	w := newWriter(t, s)
	w.write(put(`{"id":1}`), addsX())
	w.write(alter(change.Statement{Renamed: map[string]string{"x": "y"}}))
	w.write(alter(change.Statement{Defined: []change.Field{{Name: "y", Type: iceberg.PrimitiveTypes.String, SourceType: "text"}}}))
	w.write(from(whole, put(`{"id":2}`)))
	w.write(alter(change.Statement{Dropped: []string{"y"}}))
	w.write(from(whole, put(`{"id":3}`)))
	w.requireRows(`{"id":1,"y":"5"}`, `{"id":2,"y":"5"}`, `{"id":3,"y":null}`)
}
