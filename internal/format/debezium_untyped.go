package format

import (
	"bytes"
	"errors"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

const schemalessCaveat = "these Debezium records have no schema, so decimals, dates, times and binary values cannot be told " +
	"from text and integers; state their types in `columns`, or set value.converter.schemas.enable=true"

var (
	errTimestampUnit = errors.New("it is not clear whether it counts milli-, micro- or nanoseconds; " +
		"state the source column's precision in `columns`, as in TIMESTAMP(3) or TIMESTAMP(6)")
	errTimeUnit = errors.New("it is not clear whether it counts milli-, micro- or nanoseconds; " +
		"state the source column's precision in `columns`, as in TIME(3) or TIME(6)")
	errTextOrBase64 = errors.New("it may be a decimal's digits or its bytes in base64: set `format_options.text_decimals` to true " +
		"if Debezium runs with decimal.handling.mode=string, and else to false")
	errWrapped = errors.New("it may be a BIGINT UNSIGNED past 63 bits: give the connector bigint.unsigned.handling.mode=precise, " +
		"or if the column is signed, state DECIMAL(21,0) in `columns`")
)

// untyped returns the rewrite for a value that came with no schema: its column's type says what it must be.
func (d dialect) untyped(target change.ColumnType) change.Rewrite {
	inner := func(t iceberg.Type) change.Field {
		return change.Field{Type: t, Rewrite: d.untyped(change.ColumnType{Type: t, Precision: target.Precision})}
	}
	switch t := target.Type.(type) {
	case iceberg.DecimalType:
		return d.untypedDecimal(t)
	case iceberg.StringType, iceberg.Int32Type, iceberg.Int64Type, iceberg.Float32Type, iceberg.Float64Type:
		return variableDecimal
	case iceberg.BinaryType:
		return wellKnownBinary
	case iceberg.TimeType:
		return counted(func(buf []byte, n int64) ([]byte, error) {
			u, err := d.timeUnit(n, target.Precision)
			if err != nil {
				return nil, err
			}
			return appendClock(buf, u, n)
		})
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return counted(func(buf []byte, n int64) ([]byte, error) {
			u, err := d.timestampUnit(n, target.Precision)
			if err != nil {
				return nil, err
			}
			return appendTimestamp(buf, vector.Timestamp, u, n)
		})
	case *iceberg.ListType:
		return listOf(inner(t.Element)).Rewrite
	case *iceberg.MapType:
		return mapOf(inner(t.KeyType), inner(t.ValueType)).Rewrite
	case *iceberg.StructType:
		fields := make([]change.Field, len(t.FieldList))
		for i, f := range t.FieldList {
			fields[i] = inner(f.Type)
			fields[i].Name = f.Name
		}
		return structOf(fields).Rewrite
	}
	return nil
}

func (d dialect) untypedDecimal(t iceberg.DecimalType) change.Rewrite {
	fixed := fixedDecimal(t.Scale())
	mayWrap := d.isMySQL() && t.Equals(change.Uint64Type)
	return func(buf, value []byte) ([]byte, error) {
		switch {
		case mayWrap && value[0] == '-':
			return nil, errWrapped
		case isObject(value), d.textDecimals:
			return variableDecimal(buf, value)
		case !d.base64Decimals && isDigitsInBase64(value):
			return nil, errTextOrBase64
		}
		return fixed(buf, value)
	}
}

func isDigitsInBase64(value []byte) bool {
	const quotes = 2
	return isString(value) && len(value) > quotes && (len(value)-quotes)%4 == 0 && len(bytes.Trim(value, `"0123456789`)) == 0
}

// unitOf returns the unit in which Debezium counts a column with so many digits after the seconds.
func unitOf(precision int) unit {
	return [...]unit{millis, micros, nanos}[min(max(precision-1, 0)/3, 2)]
}

// timestampUnit returns the unit of a count since 1970. It goes by the column's stated precision, or else by the
// count's size. Size can mislead: a count that means a year from 1978 to 2100 in milliseconds means a day within weeks
// of 1970-01-01 in microseconds, and so it is between micro- and nanoseconds. A count is refused if the reading near
// 1970 is plausible.
func (d dialect) timestampUnit(n int64, precision int) (unit, error) {
	const from1978, from2000, to2040, to2100, minute = 2.6e11, 9.46e11, 2.21e12, 4.2e12, 60e6
	size := uint64(max(n, -n))
	// A count that is a whole minute in the finer unit may be a time near 1970. One midnight in 25 passes that test by
	// chance, so dates from 2000 to 2040 are exempt from it.
	likely := func(perMilli uint64) bool {
		return n > 0 && size >= from2000*perMilli && size < to2040*perMilli || size%(minute*perMilli) != 0
	}
	postgres := d.connector == "postgresql"
	switch {
	case precision >= 0:
		return unitOf(precision), nil
	case size == 0, size >= from1978*1e6:
		return nanos, nil
	case postgres && size < from1978*1e3:
		// Its columns count microseconds unless they state a precision.
	case size >= from1978 && size < to2100 && likely(1):
		return millis, nil
	case size < from1978*1e3:
	case postgres, d.isMySQL():
		return micros, nil // They have nothing finer.
	case size < to2100*1e3 && likely(1e3):
		return micros, nil
	}
	return 0, errTimestampUnit
}

// timeUnit relies on MySQL's connector counting microseconds at any precision, and on the others' times
// lying within one day.
func (d dialect) timeUnit(n int64, precision int) (unit, error) {
	switch {
	case d.isMySQL(), n <= 0:
		return micros, nil
	case n > microsPerDay, precision > 6:
		return nanos, nil
	case n > microsPerDay/1000 && (precision >= 0 || d.connector != "sqlserver"):
		return micros, nil
	case precision >= 0:
		return unitOf(precision), nil
	}
	return 0, errTimeUnit
}
