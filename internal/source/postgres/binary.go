package postgres

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

// This file reads values in the server's binary form, which a query asks for where that spares both sides work.
// Each parser gives what its counterpart in values.go gives for the same value's text.

// The server counts time from the year 2000. Days from firstDay up to endDay are in the years 1 to 9999.
const (
	epochDay = 10_957
	firstDay = -719_162 - epochDay
	endDay   = 2_932_897 - epochDay
)

func readInt32(raw []byte) int64 { return int64(int32(binary.BigEndian.Uint32(raw))) } //nolint:gosec // The bits are signed.

func readInt64(raw []byte) int64 { return int64(binary.BigEndian.Uint64(raw)) } //nolint:gosec // The bits are signed.

func binaryBool(row typed.Row, raw []byte) typed.Row { return row.Bool(raw[0] != 0) }

func binaryInteger(row typed.Row, raw []byte) typed.Row { return row.Int(readInt32(raw)) }

func binaryBigint(row typed.Row, raw []byte) typed.Row { return row.Int(readInt64(raw)) }

func binaryReal(row typed.Row, raw []byte) typed.Row {
	f := math.Float32frombits(binary.BigEndian.Uint32(raw))
	if math.IsNaN(float64(f)) { // It has many patterns of bits, and one text.
		return parseReal(row, []byte("NaN"))
	}
	return row.Float32(f, typed.Positional)
}

func binaryDouble(row typed.Row, raw []byte) typed.Row {
	f := math.Float64frombits(binary.BigEndian.Uint64(raw))
	if math.IsNaN(f) {
		return parseDouble(row, []byte("NaN"))
	}
	return row.Float64(f, typed.Positional)
}

func binaryDate(row typed.Row, raw []byte) typed.Row {
	switch days := readInt32(raw); {
	case days >= firstDay && days < endDay:
		return row.Date(days + epochDay)
	case days == math.MinInt32 || days == math.MaxInt32:
		return row.Text(infinity(days))
	default:
		return row.Text(printDistant(days, 0, "-01-02"))
	}
}

func binaryTime(row typed.Row, raw []byte) typed.Row {
	micros := readInt64(raw)
	if micros == microsInDay {
		return parseTime(row, []byte("24:00:00"))
	}
	return row.Time(micros, typed.Trimmed)
}

func binaryTimestamp(row typed.Row, raw []byte) typed.Row {
	micros := readInt64(raw)
	if isDistant(micros) {
		return parseTimestamp(row, printTimestamp(micros, ""))
	}
	return row.Timestamp(micros+epochDay*microsInDay, typed.Trimmed)
}

func binaryTimestamptz(row typed.Row, raw []byte) typed.Row {
	micros := readInt64(raw)
	if isDistant(micros) {
		return parseTimestamptz(row, printTimestamp(micros, "-07"))
	}
	return row.TimestampTz(micros+epochDay*microsInDay, typed.Trimmed)
}

func isDistant(micros int64) bool {
	return micros < firstDay*microsInDay || micros >= endDay*microsInDay
}

// printTimestamp prints a timestamp as the server does. zone is a layout of package time.
func printTimestamp(micros int64, zone string) []byte {
	if micros == math.MinInt64 || micros == math.MaxInt64 {
		return infinity(micros)
	}
	return printDistant(micros/microsInDay, micros%microsInDay, "-01-02 15:04:05.999999"+zone)
}

// printDistant prints the year, then the layout, and then the era if that is BC.
func printDistant(days, micros int64, layout string) []byte {
	at := time.Date(2000, time.January, 1+int(days), 0, 0, 0, 0, time.UTC).Add(time.Duration(micros) * time.Microsecond)
	if at.Year() < 1 {
		return fmt.Appendf(nil, "%04d%s BC", 1-at.Year(), at.Format(layout))
	}
	return fmt.Appendf(nil, "%04d%s", at.Year(), at.Format(layout))
}

func infinity(sign int64) []byte {
	if sign < 0 {
		return []byte("-infinity")
	}
	return []byte("infinity")
}
