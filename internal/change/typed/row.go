// Package typed is the form in which a database's rows travel to the output: binary values that go into columns
// with no parsing. JSON is made of them only when a processor, another output or a message asks for it.
//
// The form lives in memory alone and is never stored, so it has no version.
package typed

import (
	"encoding/binary"
	"math"
)

// Kind says what a value is. It is the value's first byte.
type Kind uint8

// The kinds up to True have no payload. Those from Int to TimestampTz have a style byte and a 64-bit number.
// The rest have a length and that many bytes.
const (
	Null Kind = iota
	// Absent is a column that the source did not send, such as all but the key of a deleted row.
	Absent
	// Unchanged is a column that an update left as it was. The stored value is kept.
	Unchanged
	False
	True

	Int
	Float32
	Float64
	Decimal
	Date
	Time
	Timestamp
	TimestampTz

	Text
	Binary
	UUID
	// JSON is a value in its canonical JSON. It carries lists, and whatever no other kind can.
	JSON
)

// Style is how the source prints a number or a time, which shows in JSON and in a column that is mapped to text.
// For a Decimal it is the scale, and for a time it is the digits of the fraction or else Trimmed.
type Style uint8

const (
	// Trimmed prints a time's fraction without its trailing zeros.
	Trimmed Style = 7
	// Shortest prints a float as Go's %g does, and Positional as PostgreSQL does, with no exponent for longer.
	Shortest   Style = 0
	Positional Style = 1
)

const (
	numberSize = 1 + 1 + 8
	bytesStart = 1 + 4
)

// Row holds one value for each field of its change.Shape, in order. Like append, each method returns the longer row.
//
// A value that its kind cannot hold is added as the Text that the source prints: a decimal of more than 18 digits,
// a date outside the years 1 to 9999, a time of 25 hours. The output converts or refuses it as it would any text.
type Row []byte

// Null adds a null.
func (r Row) Null() Row { return append(r, byte(Null)) }

// Absent stands for a column that the source did not send.
func (r Row) Absent() Row { return append(r, byte(Absent)) }

// Unchanged stands for a column that keeps its stored value.
func (r Row) Unchanged() Row { return append(r, byte(Unchanged)) }

// Bool adds a boolean.
func (r Row) Bool(b bool) Row {
	if b {
		return append(r, byte(True))
	}
	return append(r, byte(False))
}

// Int adds a whole number of any width.
func (r Row) Int(n int64) Row { return r.number(Int, 0, n) }

// Float32 adds a single-precision number.
func (r Row) Float32(f float32, style Style) Row {
	return r.number(Float32, style, int64(math.Float32bits(f)))
}

// Float64 adds a double-precision number.
func (r Row) Float64(f float64, style Style) Row {
	return r.number(Float64, style, int64(math.Float64bits(f)))
}

// Decimal adds unscaled / 10^scale.
func (r Row) Decimal(unscaled int64, scale int) Row { return r.number(Decimal, Style(scale), unscaled) }

// Date adds a count of days since 1970.
func (r Row) Date(days int64) Row { return r.number(Date, 0, days) }

// Time adds a count of microseconds since midnight.
func (r Row) Time(micros int64, digits Style) Row { return r.number(Time, digits, micros) }

// Timestamp adds a date and time that has no zone, in microseconds since 1970.
func (r Row) Timestamp(micros int64, digits Style) Row { return r.number(Timestamp, digits, micros) }

// TimestampTz adds an instant, in microseconds since 1970 in UTC.
func (r Row) TimestampTz(micros int64, digits Style) Row {
	return r.number(TimestampTz, digits, micros)
}

// Text adds a string. Bytes that are not UTF-8 pass, for the output to refuse.
func (r Row) Text(text []byte) Row { return r.bytes(Text, text) }

// Binary adds raw bytes.
func (r Row) Binary(raw []byte) Row { return r.bytes(Binary, raw) }

// UUID adds the 16 bytes of a UUID.
func (r Row) UUID(raw []byte) Row { return r.bytes(UUID, raw) }

// JSON adds a value in its canonical JSON, which must be on one line.
func (r Row) JSON(value []byte) Row { return r.bytes(JSON, value) }

func (r Row) number(kind Kind, style Style, n int64) Row {
	return binary.LittleEndian.AppendUint64(append(r, byte(kind), byte(style)), uint64(n))
}

func (r Row) bytes(kind Kind, value []byte) Row {
	r = binary.LittleEndian.AppendUint32(append(r, byte(kind)), uint32(len(value)))
	return append(r, value...)
}

// Next splits a row that is not empty into its first value and the rest.
func (r Row) Next() (Value, Row) {
	size := 1
	switch kind := Kind(r[0]); {
	case kind >= Text:
		size = bytesStart + int(binary.LittleEndian.Uint32(r[1:]))
	case kind >= Int:
		size = numberSize
	}
	return Value(r[:size]), r[size:]
}

// Value is one value of a Row. Two values of a column are equal if their bytes are.
type Value []byte

// Kind returns what the value is.
func (v Value) Kind() Kind { return Kind(v[0]) }

// Style returns the style of a kind from Int to TimestampTz.
func (v Value) Style() Style { return Style(v[1]) }

// Number returns the payload of a kind from Int to TimestampTz. That of a float is its bits.
func (v Value) Number() int64 { return int64(binary.LittleEndian.Uint64(v[2:])) }

// Bytes returns the payload of a kind from Text on.
func (v Value) Bytes() []byte { return v[bytesStart:] }
