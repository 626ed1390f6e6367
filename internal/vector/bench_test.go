package vector_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/vector/vectortest"
)

// BenchmarkConvert scans whole rows into columns.
func BenchmarkConvert(b *testing.B) {
	for _, sample := range vectortest.Samples {
		b.Run(sample.Name, func(b *testing.B) {
			rows, size := sample.Rows(10_000)
			converter, shape := vector.NewConverter(sample.Columns, vector.Options{}), &change.Shape{}
			b.SetBytes(size)
			for b.Loop() {
				converter.Batch.Cut(0)
				for _, row := range rows {
					if _, err := converter.Append(row, shape, vector.AbsentIsNull); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}

// BenchmarkValue converts one value by the fast path, by the general path, and with a library's parser. The library is
// given the bare text and stores nothing, while our paths also find the value's end and append it to a vector.
func BenchmarkValue(b *testing.B) {
	types := iceberg.PrimitiveTypes
	for _, c := range []struct {
		kind        iceberg.Type
		quote, text string
		library     func(text string) error
	}{
		{types.Int64, "", "1234567", func(s string) error { return errorOf(strconv.ParseInt(s, 10, 64)) }},
		{types.Float64, "", "0.4375", func(s string) error { return errorOf(strconv.ParseFloat(s, 64)) }},
		{iceberg.DecimalTypeOf(12, 2), `"`, "1234.56", func(s string) error { return errorOf(decimal128.FromString(s, 12, 2)) }},
		{types.Date, `"`, "2024-03-15", func(s string) error { return errorOf(time.Parse(time.DateOnly, s)) }},
		{types.TimestampTz, `"`, "2024-03-15T13:05:00.123456Z", func(s string) error { return errorOf(time.Parse(time.RFC3339Nano, s)) }},
	} {
		v := vector.NewVector(iceberg.NestedField{Type: c.kind})
		member := []byte(c.quote + c.text + c.quote + `,"next":"a member that leaves the fast path room to read ahead"}`)
		for _, path := range []struct {
			name    string
			convert func() bool
		}{
			{"fast", func() bool { return v.AppendFast(member) }},
			{"general", func() bool { return v.AppendGeneral(member) }},
			{"library", func() bool { return c.library(c.text) == nil }},
		} {
			b.Run(fmt.Sprint(c.kind, "/", path.name), func(b *testing.B) {
				for b.Loop() {
					if !path.convert() {
						b.Fatal("refused")
					}
					if v.Len() == 10_000 {
						v.Cut(0)
					}
				}
			})
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }
