package datafile

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// The settings of write.metadata.metrics that are not a length to cut bounds to.
const (
	noMetrics  = -2
	onlyCounts = -1
	fullBounds = math.MaxInt
)

// metricsMode reads a column's mode from the table's properties. Like Iceberg's Java library, by default it
// keeps nothing for columns past the hundredth, since wide tables would otherwise have huge manifests.
func metricsMode(l *leaf, position int, properties iceberg.Properties) int {
	const prefix = "write.metadata.metrics."
	mode := "truncate(16)"
	if position >= properties.GetInt(prefix+"max-inferred-column-defaults", 100) {
		mode = "none"
	}
	mode = strings.ToLower(properties.Get(prefix+"column."+l.name, properties.Get(prefix+"default", mode)))
	length, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(mode, "truncate("), ")"))
	switch {
	case l.repeated || mode == "none":
		return noMetrics
	case vector.KindOf(l.field.Type) == vector.UUID:
		// Java compares UUIDs as signed numbers and the specification as bytes, so no bound suits all readers.
	case mode == "full" || l.field.ID == PositionColumns[0].ID || l.field.ID == PositionColumns[1].ID:
		return fullBounds
	case length > 0:
		return length
	}
	return onlyCounts
}

// metrics gathers what a footer records of a column chunk, or a manifest of a column.
type metrics struct {
	values, nulls, nans, bytes int64
	// extremes holds the least and the greatest value of each block so far.
	extremes *vector.Vector
}

func newMetrics(l *leaf) metrics { return metrics{extremes: vector.NewVector(l.field)} }

func (m *metrics) observe(v *vector.Vector, present []int32) {
	least, greatest, nans := v.Extremes(present)
	m.nans += nans
	if least >= 0 {
		m.keep(v, least)
		m.keep(v, greatest)
	}
}

// longestBound is the most characters or bytes that a bound has, whatever the table asks for.
const longestBound = 4096

// keep copies no more of a long value than its bound can need.
func (m *metrics) keep(v *vector.Vector, i int) {
	const enough = utf8.UTFMax * (longestBound + 1)
	if (v.Kind == vector.String || v.Kind == vector.Binary) && len(v.Bytes(i)) > enough {
		m.extremes.AppendBytes(v.Bytes(i)[:enough])
	} else {
		m.extremes.AppendRange(v, i, i+1)
	}
}

func (m *metrics) add(other metrics) {
	m.values += other.values
	m.nulls += other.nulls
	m.nans += other.nans
	m.observe(other.extremes, other.extremes.All())
}

// statistics gives the metrics as Parquet records them.
func (m *metrics) statistics(l *leaf) (s metadata.EncodedStatistics) {
	const longest = 4096
	v := m.extremes
	s.SetNullCount(m.nulls)
	least, greatest, _ := v.Extremes(v.All())
	if least < 0 || len(v.Bytes(least))+len(v.Bytes(greatest)) > longest {
		return s
	}
	s.SetMin(l.appendBare([]byte{}, v, least)).SetMax(l.appendBare([]byte{}, v, greatest))
	if v.Kind == vector.Float || v.Kind == vector.Double {
		// Parquet wants bounds that take in both zeros.
		if v.Float(least) == 0 {
			s.Min[len(s.Min)-1] = 0x80
		}
		if v.Float(greatest) == 0 {
			s.Max[len(s.Max)-1] = 0
		}
	}
	return s
}

// bounds returns the column's bounds in Iceberg's binary form. Either is nil if there is none.
func (m *metrics) bounds(mode int) (lower, upper []byte) {
	v := m.extremes
	least, greatest, _ := v.Extremes(v.All())
	if mode <= onlyCounts || least < 0 {
		return nil, nil
	}
	lower, _ = v.Literal(least).MarshalBinary() // No literal of a primitive type fails.
	upper, _ = v.Literal(greatest).MarshalBinary()
	lower, upper = append([]byte{}, lower...), append([]byte{}, upper...)
	mode = min(mode, longestBound)
	switch v.Kind {
	case vector.String:
		return cutText(lower, mode), raiseText(upper, mode)
	case vector.Binary:
		return lower[:min(len(lower), mode)], raiseBytes(upper, mode)
	}
	return lower, upper
}

func cutText(text []byte, length int) []byte {
	end := 0
	for n := 0; n < length && end < len(text); n++ {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return text[:end]
}

// raiseText returns text of at most length characters that is no less than the given text, or nil.
func raiseText(text []byte, length int) []byte {
	prefix := cutText(text, length)
	if len(prefix) == len(text) {
		return text
	}
	for len(prefix) > 0 {
		r, size := utf8.DecodeLastRune(prefix)
		prefix = prefix[:len(prefix)-size]
		if utf8.ValidRune(r + 1) {
			return utf8.AppendRune(prefix, r+1)
		}
	}
	return nil
}

func raiseBytes(b []byte, length int) []byte {
	if len(b) <= length {
		return b
	}
	for i := length - 1; i >= 0; i-- {
		b[i]++
		if b[i] != 0 {
			return b[:i+1]
		}
	}
	return nil
}

// record puts the columns' metrics in a manifest entry.
func record(b *iceberg.DataFileBuilder, leaves []*leaf, all []metrics) {
	values, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}
	lowers, uppers := map[int][]byte{}, map[int][]byte{}
	for i, m := range all {
		if leaves[i].metricsMode == noMetrics {
			continue
		}
		id := m.extremes.Field.ID
		values[id], nulls[id] = m.values, m.nulls
		if m.extremes.Kind == vector.Float || m.extremes.Kind == vector.Double {
			nans[id] = m.nans
		}
		lower, upper := m.bounds(leaves[i].metricsMode)
		if lower != nil {
			lowers[id] = lower
		}
		if upper != nil {
			uppers[id] = upper
		}
	}
	b.ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).LowerBoundValues(lowers).UpperBoundValues(uppers)
}
