package jsonscan_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector/vectortest"
)

var scanners = map[string]func(row []byte) bool{
	"ours": func(row []byte) bool {
		return jsonscan.Members(row, func(_, _ []byte) error { return nil }) == nil
	},
	// This only checks the row, and does not say where its members are.
	"encoding-json": json.Valid,
}

// BenchmarkMembers checks each row's syntax and finds its members.
func BenchmarkMembers(b *testing.B) {
	for _, sample := range vectortest.Samples {
		rows, size := sample.Rows(10_000)
		for name, scan := range scanners {
			b.Run(sample.Name+"/"+name, func(b *testing.B) {
				b.SetBytes(size)
				for b.Loop() {
					for _, row := range rows {
						if !scan(row) {
							b.Fatalf("refused %s", row)
						}
					}
				}
			})
		}
	}
}

// BenchmarkRows splits JSON Lines.
func BenchmarkRows(b *testing.B) {
	rows, size := vectortest.Samples[0].Rows(10_000)
	message := bytes.Join(rows, []byte("\n"))
	b.SetBytes(size)
	for b.Loop() {
		if found, err := jsonscan.Rows(rows[:0], message); len(found) != len(rows) {
			b.Fatal(len(found), err)
		}
	}
}
