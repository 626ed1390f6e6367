package format

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// unit is what a count of time counts, in nanoseconds.
type unit int64

const (
	nanos   unit = 1
	micros  unit = 1e3
	millis  unit = 1e6
	seconds unit = 1e9

	microsPerDay = 86400e6
)

// Debezium's values for PostgreSQL's infinite timestamps, where they are not the limits of int64.
const (
	infinity         = 9223372036825200000
	negativeInfinity = -9223372036832400000
)

var errTimeRange = errors.New("it is out of range")

// toMicros drops the digits below a microsecond, as the text of the same moment would lose them.
func (u unit) toMicros(n int64) (int64, error) {
	if u == nanos {
		if n%1000 < 0 {
			return n/1000 - 1, nil
		}
		return n / 1000, nil
	}
	factor := int64(u / micros)
	if n > math.MaxInt64/factor || n < math.MinInt64/factor {
		return 0, errTimeRange
	}
	return n * factor, nil
}

// counted returns a rewrite of whole numbers. Other values pass as they are.
func counted(spell func(buf []byte, n int64) ([]byte, error)) change.Rewrite {
	return func(buf, value []byte) ([]byte, error) {
		if !isNumber(value) {
			return value, nil
		}
		n, err := vector.ParseInt(value)
		if err != nil {
			return nil, err
		}
		return spell(buf, n)
	}
}

var countedDate = counted(func(buf []byte, days int64) ([]byte, error) {
	if days < math.MinInt32 || days > math.MaxInt32 {
		return nil, errTimeRange
	}
	return vector.AppendTime(buf, vector.Date, days), nil
})

func countedTimestamp(kind vector.Kind, u unit) change.Rewrite {
	return counted(func(buf []byte, n int64) ([]byte, error) { return appendTimestamp(buf, kind, u, n) })
}

func appendTimestamp(buf []byte, kind vector.Kind, u unit, n int64) ([]byte, error) {
	switch n {
	case infinity, math.MaxInt64:
		return append(buf, `"infinity"`...), nil
	case negativeInfinity, math.MinInt64:
		return append(buf, `"-infinity"`...), nil
	}
	n, err := u.toMicros(n)
	return vector.AppendTime(buf, kind, n), err
}

func countedTime(u unit) change.Rewrite {
	return counted(func(buf []byte, n int64) ([]byte, error) { return appendClock(buf, u, n) })
}

// appendClock also spells MySQL's times outside one day, which only a string column takes.
func appendClock(buf []byte, u unit, n int64) ([]byte, error) {
	n, err := u.toMicros(n)
	if n >= 0 && n < microsPerDay {
		return vector.AppendTime(buf, vector.Time, n), err
	}
	buf = append(buf, '"')
	size := uint64(n)
	if n < 0 {
		buf = append(buf, '-')
		size = -size
	}
	buf = fmt.Appendf(buf, "%02d:%02d:%02d", size/3600e6, size/60e6%60, size/1e6%60)
	if size%1e6 != 0 {
		buf = bytes.TrimRight(fmt.Appendf(buf, ".%06d", size%1e6), "0")
	}
	return append(buf, '"'), err
}
