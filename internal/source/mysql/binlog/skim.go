package binlog

import (
	"bytes"
	"context"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Summary is a part of the log without its rows.
type Summary struct {
	Transactions int
	Statements   []Statement
}

// Skim sums up the transactions from one offset up to another.
func (l Log) Skim(ctx context.Context, from, to Offset) (Summary, error) {
	var s skimmer
	r := l.newReader(Position{Offset: from}, &s)
	defer r.close()
	r.xa.noSearch = true
	err := r.readUntil(ctx, to)
	return s.Summary, err
}

type skimmer struct{ Summary }

func (*skimmer) Wants(sqlddl.Name) bool { return false }
func (*skimmer) Rows(*Rows) error       { return nil }

func (s *skimmer) Statement(statement *Statement) error {
	kept := *statement
	kept.SQL = bytes.Clone(kept.SQL)
	s.Statements = append(s.Statements, kept)
	return nil
}

func (s *skimmer) Reached(_ Position, committed time.Time) error {
	if !committed.IsZero() {
		s.Transactions++
	}
	return nil
}
